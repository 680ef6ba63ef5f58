/* One value of --data: [NAME[,NEXT]=]PATH[:KEY]. The path is a file, a folder or a pattern. */
#ifndef RTLIB_DATA_ORIGIN_H
#define RTLIB_DATA_ORIGIN_H

#include "rtlib/support.h"

typedef struct {
    int input, next; /* NAME and NEXT, or RT_NONE */
    const char *key; /* or NULL */
    int n_paths;     /* 1 or more */
    char **paths;    /* with the numbers in their names ascending */
} RtOrigin;

/* Ends the run if it names no file. */
RtOrigin rt_origin_parse(const RtPlan *plan, const char *text);
void rt_origin_free(RtOrigin *origin);

/* The input that a file such as x.npy or x-003.npy is for. Ends the run if there is none. */
int rt_origin_input_of(const RtPlan *plan, const char *path);

#endif
