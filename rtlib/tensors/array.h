/* A tensor as a file stores it, and its conversion to the element types of a model. */
#ifndef RTLIB_TENSORS_ARRAY_H
#define RTLIB_TENSORS_ARRAY_H

#include "rtlib/support.h"

#define RT_MAX_FILE_RANK 32

typedef struct RtFormat RtFormat;

typedef struct {
    const char *file, *name;
    const RtFormat *format;
    int rank;
    int64_t dims[RT_MAX_FILE_RANK];
    const char *bytes; /* row-major and little-endian, at any alignment */
} RtArray;

/* Formats go by their names in safetensors, such as "BF16". NULL if the name is unknown. */
const RtFormat *rt_format_named(const char *name);
const RtFormat *rt_format_of(RtElement element);
const char *rt_format_name(const RtFormat *format);
int rt_format_size(const RtFormat *format);

/* Turns big-endian values into little-endian ones. */
void rt_format_reverse(const RtFormat *format, char *bytes, int64_t size);

/* The product of the dims and `unit`, or -1 if it overflows. */
int64_t rt_extent(int rank, const int64_t *dims, int64_t unit);

static inline int rt_element_size(RtElement element)
{
    return rt_format_size(rt_format_of(element));
}

static inline int64_t rt_type_bytes(const RtType *type)
{
    return rt_extent(type->rank, type->dims, rt_element_size(type->element));
}

/* Such as "f32[32,10]". With `first_axis`, that text stands for the first dimension. */
RtText rt_type_text(const RtType *type, const char *first_axis);
RtText rt_array_text(const RtArray *array);

bool rt_array_has_shape(const RtArray *array, const RtType *type);
/* Ends the run unless its shape takes exactly the `size` bytes that its file has for it. */
void rt_array_check_size(const RtArray *array, int64_t size);
/* Ends the run if converting would change an integer, or make one of another number. */
void rt_array_check_values(const RtArray *array, RtElement element);
void rt_array_check_range(const RtArray *array, int64_t first, int64_t count, RtElement element);
/* Converts elements `first` onwards by value. They must have passed the check. */
void rt_array_read(const RtArray *array, int64_t first, int64_t count, RtElement element,
                   void *values);

#endif
