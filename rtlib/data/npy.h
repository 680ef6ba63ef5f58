/* Reads an array in NumPy's format, versions 1 to 3. One that is not sound ends the run. */
#ifndef RTLIB_DATA_NPY_H
#define RTLIB_DATA_NPY_H

#include "rtlib/tensors/array.h"

bool rt_npy_recognize(const char *bytes, int64_t size);

/* Fills in `array`, whose file and name are set. Its values stay in `bytes`, and the result is
 * NULL, unless they are big-endian or in Fortran order: then it is their copy, for free. */
char *rt_npy_read(const char *bytes, int64_t size, RtArray *array);

#endif
