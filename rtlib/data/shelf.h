/* The tensors of one data file, whatever its format, which is told by its first bytes. */
#ifndef RTLIB_DATA_SHELF_H
#define RTLIB_DATA_SHELF_H

#include "rtlib/tensors/safetensors.h"

typedef enum { RT_SHELF_SAFETENSORS, RT_SHELF_NPZ, RT_SHELF_NPY, RT_SHELF_OTHER } RtShelfKind;

typedef struct {
    RtShelfKind kind;
    RtMapping *file;
    json_t *names; /* an object with a key for each tensor; NULL if the format has no names */
    RtSafetensors safetensors;
} RtShelf;

/* A tensor that lasts while its shelf is open. */
typedef struct {
    RtArray array;
    const RtMapping *file; /* where its values lie, or else NULL */
    char *owned;           /* and then they are in this, which is released with free */
} RtTaken;

/* Unless `any_format`, a file that is not NumPy's must be safetensors. */
RtShelf rt_shelf_open(const char *path, bool any_format);
void rt_shelf_close(RtShelf *shelf);

/* For the input `name`. Where tensors have names, `key` must be one. Otherwise it is NULL, or the
 * NumPy name of the integers in a file with no header. */
RtTaken rt_shelf_take(const RtShelf *shelf, const char *key, const char *name);

#endif
