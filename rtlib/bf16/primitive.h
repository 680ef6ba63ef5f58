/* A product or convolution by oneDNN. It is made once and lasts as long as the
 * process. oneDNN chooses the instructions: AMX, AVX-512 bf16, or whatever else it has. */
#ifndef RTLIB_BF16_PRIMITIVE_H
#define RTLIB_BF16_PRIMITIVE_H

#include <dnnl.h>

#include "rtlib/pipecc_bf16.h"

typedef struct RtPrimitive RtPrimitive;

/* An array as oneDNN counts its axes. */
typedef struct {
    int rank;
    dnnl_data_type_t type;
    dnnl_dims_t dims, strides;
} RtOperand;

typedef struct {
    const RtWindow *window; /* of a convolution, or NULL for a product */
    RtOperand input, weights, result;
    bool is_gradient; /* of a convolution's input */
    bool packs;       /* oneDNN may ask for the weights in another order */
    bool adds;        /* to what the result holds */
} RtRecipe;

/* NULL if oneDNN has no fast code for the recipe on this processor. */
RtPrimitive *rt_primitive_make(const RtRecipe *recipe);
void rt_primitive_run(const RtFrame *frame, const RtPrimitive *primitive, const RtBf16 *input,
                      const RtBf16 *weights, RtPacking packing, void *cache, void *result);

#endif
