/* Reads an IDX file, the format of MNIST, gzipped or not. A file that is not sound ends the run. */
#ifndef RTLIB_DATA_IDX_H
#define RTLIB_DATA_IDX_H

#include "rtlib/tensors/array.h"
#include "rtlib/tensors/mapping.h"

/* Fills in `array`, whose file and name are set. Returns its bytes, to release with free. */
char *rt_idx_read(const RtMapping *mapping, RtArray *array);

#endif
