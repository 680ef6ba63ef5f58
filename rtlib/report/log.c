/* Writes the log. Its lines hold only numbers, so they are printed without building any JSON. */
#include "rtlib/report/log.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rtlib/control.h"
#include "rtlib/support.h"

#define LINE_START "{\"step\": "

[[noreturn]] static void fail_to_write(const RtLog *log)
{
    rt_fail("%s: cannot write it: %m", log->path);
}

static FILE *file_of(RtLog *log, const char *mode)
{
    if (!log->file)
        log->file = fopen(log->path, mode);
    if (!log->file)
        fail_to_write(log);
    return log->file;
}

/* A run that was killed may have left half a line. */
static int64_t bytes_to_keep(FILE *file, int64_t last_step, bool evaluates_again)
{
    char line[1024];
    int64_t kept = 0, step;
    while (fgets(line, sizeof line, file) && strchr(line, '\n') &&
           sscanf(line, LINE_START "%" SCNd64, &step) == 1 &&
           step <= last_step - (evaluates_again && strstr(line, "\"eval_loss\"")))
        kept += strlen(line);
    return kept;
}

void rt_log_continue(RtLog *log, int64_t step, bool evaluates_again)
{
    struct stat status;
    if (!log->path || stat(log->path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    FILE *file = file_of(log, "r+e");
    int64_t kept = bytes_to_keep(file, step, evaluates_again);
    if (ferror(file) || ftruncate(fileno(file), kept) != 0 || fseeko(file, kept, SEEK_SET) != 0)
        fail_to_write(log);
}

typedef struct {
    RtLog *log;
    int64_t step;
    int n_figures;
    const RtFigure *figures;
} Line;

static void plot(const Line *line)
{
    for (const RtFigure *figure = line->figures; figure < line->figures + line->n_figures; figure++)
        if (figure->plotted)
            rt_events_add(line->log->events, line->step, figure->name, figure->value);
    rt_events_flush(line->log->events);
}

static void write_line(void *context)
{
    const Line *line = context;
    if (line->log->events)
        plot(line);
    if (!line->log->path)
        return;
    FILE *file = file_of(line->log, "we");
    fprintf(file, LINE_START "%" PRId64, line->step);
    for (const RtFigure *figure = line->figures; figure < line->figures + line->n_figures;
         figure++) {
        if (isfinite(figure->value)) /* nine digits give back a float's every bit */
            fprintf(file, ", \"%s\": %.9g", figure->name, figure->value);
        else
            fprintf(file, ", \"%s\": null", figure->name);
    }
    if (fputs("}\n", file) < 0 || fflush(file) != 0)
        fail_to_write(line->log);
}

void rt_log_line(RtLog *log, int64_t step, int n_figures, const RtFigure *figures)
{
    RtMessage failure;
    if (log->failure || rt_attempt(write_line, &(Line){log, step, n_figures, figures}, &failure))
        return;
    log->failure = rt_print("%s", failure.text);
    rt_control_stop();
}

void rt_log_close(RtLog *log)
{
    if (log->failure)
        rt_fail("%s", log->failure);
    if (log->path && fclose(file_of(log, "we")) != 0)
        fail_to_write(log);
}
