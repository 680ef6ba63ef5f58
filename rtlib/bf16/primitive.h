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

static inline int64_t rt_operand_count(const RtOperand *x)
{
    int64_t count = 1;
    for (int axis = 0; axis < x->rank; axis++)
        count *= x->dims[axis];
    return count;
}

typedef enum { RT_PRODUCT, RT_CONVOLUTION, RT_INPUT_GRAD, RT_FILTER_GRAD } RtOperation;

/* The operands are in the order of the library call. */
typedef struct {
    RtOperation operation;
    const RtConv *conv; /* NULL for a product */
    RtOperand first, second, result;
    bool packs; /* oneDNN may ask for the second in another order */
    bool adds;  /* to what the result holds */
} RtRecipe;

/* NULL if oneDNN has no fast code for the recipe on this processor. */
RtPrimitive *rt_primitive_make(const RtRecipe *recipe);
void rt_primitive_run(const RtFrame *frame, const RtPrimitive *primitive, const RtBf16 *first,
                      const RtBf16 *second, RtPacking packing, void *cache, void *result);

#endif
