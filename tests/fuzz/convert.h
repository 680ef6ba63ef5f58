/* Reads every value of a tensor that a reader has accepted. */
#ifndef TESTS_FUZZ_CONVERT_H
#define TESTS_FUZZ_CONVERT_H

#include "rtlib/tensors/array.h"
#include "tests/fuzz/harness.h"

/* The input's size chooses the type, since a refusal ends the run. */
static inline void convert(const RtArray *array, size_t size)
{
    RtElement element = size % (RT_BOOL + 1);
    int64_t count = rt_extent(array->rank, array->dims, 1);
    rt_array_check_values(array, element);
    rt_array_read(array, 0, count, element, rt_allocate(count, rt_element_size(element)));
}

#endif
