/* The file of --log, which gets a line of JSON for each step and each evaluation, and the curves of
 * --tensorboard. An earlier log stays intact until there is a line to write. */
#ifndef RTLIB_REPORT_LOG_H
#define RTLIB_REPORT_LOG_H

#include <stdint.h>
#include <stdio.h>

#include "rtlib/report/events.h"

/* With neither a path nor events, nothing is written. */
typedef struct {
    const char *path;
    FILE *file;
    RtEvents *events;
    char *failure; /* why the first line that could not be written was not */
} RtLog;

/* In the log, a value that is not finite is null. */
typedef struct {
    const char *name;
    double value;
    bool plotted;
} RtFigure;

/* Keeps an earlier log's lines up to a step, and goes on after them. That step's evaluation is kept
 * unless it is to be repeated. */
void rt_log_continue(RtLog *log, int64_t step, bool evaluates_again);
/* Steps count from 1. A failure only asks the run to stop, so that the weights are still saved. */
void rt_log_line(RtLog *log, int64_t step, int n_figures, const RtFigure *figures);
/* Ends the run if a line could not be written. The events stay open. */
void rt_log_close(RtLog *log);

#endif
