/* Element types, static shapes, and the strides that place a shape in memory. */
#ifndef IR_TYPE_H
#define IR_TYPE_H

#include <stdint.h>

#define MAX_RANK 8
#define MAX_ELEMENTS (INT64_C(1) << 40)

/* Models use the elements before BF16, which only the precision pass brings in. */
typedef enum { F32, I32, I64, BOOL, BF16, N_ELEMENTS } Element;

static inline bool is_real(Element element)
{
    return element == F32 || element == BF16;
}

typedef struct {
    const char *name;    /* in model files and dumps */
    const char *stored;  /* the C type in memory */
    const char *working; /* the C type in a loop; booleans are as wide as floats to vectorise */
    const char *runtime; /* its RtElement */
    int bytes;
    int onnx; /* TensorProto.DataType */
} ElementInfo;

extern const ElementInfo elements[N_ELEMENTS];

typedef union {
    float real;    /* F32 */
    int64_t whole; /* the others */
} Scalar;

/* Dimensions past the rank are zero. */
typedef struct {
    Element element;
    int rank;
    int64_t dims[MAX_RANK];
} Type;

/* In elements. The stride of an axis of size 1 means nothing. */
typedef struct {
    int64_t of[MAX_RANK];
} Strides;

/* A set of axes, one bit each. */
typedef unsigned Axes;
#define AXIS(axis) (1U << (axis))
#define ALL_AXES(rank) (AXIS(rank) - 1)

int64_t type_count(Type type);
int64_t type_bytes(Type type);
/* The product of dimensions `from` up to, but not including, `to`. */
int64_t type_span(Type type, int from, int to);
bool type_too_large(Type type);
bool same_shape(Type a, Type b);
bool same_type(Type a, Type b);
Type type_with(Type type, Element element);
/* The type with those axes set to 1. */
Type type_reduced(Type type, Axes axes);
const char *type_text(Type type);      /* f32[2,3] */
const char *shape_text(Type type);     /* [2,3] */
const char *bytes_text(int64_t bytes); /* 1.5 MiB */
const char *list_text(int count, const int64_t *values, const char *separator);

Scalar scalar_from_real(Element element, double value);
Scalar scalar_from_whole(Element element, int64_t value);

/* An order lists axes from the outermost in memory to the innermost. */
Strides strides_in_order(Type type, const int *order);
void strides_order(Type type, Strides strides, int *order);
Strides strides_row_major(Type type);
/* Dense, with the axes ordered as in `model`. */
Strides strides_like(Type type, Strides model);
bool same_strides(Type type, Strides a, Strides b);
/* Whether an axis shows the same element more than once. */
bool strides_repeat(Type type, Strides strides);
/* The strides under which `to` holds the same elements in the same order, if there are any. */
bool strides_reshape(Type from, Strides strides, Type to, Strides *result);
/* The offset of the element that is `index`-th in row-major order. */
int64_t strides_offset(Type type, Strides strides, int64_t index);
/* The strides that read a value at each place of a larger shape. A scalar fits any rank. */
Strides strides_broadcast(Type type, Strides strides);

#endif
