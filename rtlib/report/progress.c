/* The progress display. The loss it shows is the mean since it last showed one. */
#include "rtlib/report/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "rtlib/options.h"
#include "rtlib/support.h"

#define BAR_SECONDS 0.1
#define LINE_SECONDS 5.0
#define BAR_WIDTH 24
#define DEFAULT_COLUMNS 80
#define LARGE_LOSS 1e6

RtProgress rt_progress_start(int64_t first, int64_t steps, int64_t batch, bool networked)
{
    /* Open MPI hands each process a terminal, even where its own output goes to a file. */
    bool terminal = !networked && isatty(STDOUT_FILENO);
    return (RtProgress){
        first, steps, batch, .terminal = terminal, .step = first, .shown_step = first};
}

RtText rt_loss_text(double loss)
{
    RtText text = {""};
    rt_text_append(&text, fabs(loss) < LARGE_LOSS ? "%.4f" : "%.4e", loss);
    return text;
}

static void append_duration(RtText *text, double seconds)
{
    if (seconds < 100)
        rt_text_append(text, "%.*f s", seconds < 10, seconds);
    else if (seconds < 100 * 60)
        rt_text_append(text, "%.0f min", seconds / 60);
    else
        rt_text_append(text, "%.1f h", seconds / 3600);
}

static RtText describe(const RtProgress *progress)
{
    double loss = progress->loss_sum / (progress->step - progress->shown_step);
    double step_seconds = progress->seconds / (progress->step - progress->first);
    double rate = progress->batch / step_seconds;
    bool endless = progress->steps == RT_MAX_STEPS;
    int64_t left = endless ? 0 : progress->steps - progress->step;
    RtText text = {""};
    rt_text_append(&text, "step %" PRId64, progress->step);
    if (!endless)
        rt_text_append(&text, "/%" PRId64, progress->steps);
    rt_text_append(&text, ", loss %s, %.*f samples/s, ", rt_loss_text(loss).text, rate < 100, rate);
    append_duration(&text, left ? left * step_seconds : progress->seconds);
    rt_text_append(&text, left ? " left" : " in all");
    return text;
}

/* Stays within one line, since a carriage return cannot undo a wrap. */
static void draw_bar(const RtProgress *progress, const char *text)
{
    struct winsize window = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    int room = (window.ws_col ? window.ws_col : DEFAULT_COLUMNS) - 1;
    int width = rt_least(BAR_WIDTH, room - (int)strlen(text) - (int)strlen("[] "));
    RtText line = {""};
    for (int i = 0; i < width; i++)
        rt_text_append(&line, "%s%c%s", i == 0 ? "[" : "",
                       i + 1 <= (double)progress->step / progress->steps * width ? '#' : '-',
                       i == width - 1 ? "] " : "");
    rt_text_append(&line, "%s", text);
    printf("\r%.*s\033[K", room, line.text);
    fflush(stdout);
}

static void show(RtProgress *progress)
{
    RtText text = describe(progress);
    if (progress->terminal)
        draw_bar(progress, text.text);
    else
        puts(text.text);
    progress->line_open = progress->terminal;
    progress->shown_step = progress->step;
    progress->shown_seconds = progress->seconds;
    progress->loss_sum = 0;
}

void rt_progress_step(RtProgress *progress, int64_t step, double loss, double seconds)
{
    progress->step = step;
    progress->seconds = seconds;
    progress->loss_sum += loss;
    if (step == progress->first + 1)
        progress->first_seconds = seconds;
    double interval = progress->terminal ? BAR_SECONDS : LINE_SECONDS;
    if (step == progress->first + 1 || seconds - progress->shown_seconds >= interval)
        show(progress);
}

void rt_progress_finish(RtProgress *progress)
{
    if (progress->step > progress->shown_step)
        show(progress);
    if (progress->line_open)
        putchar('\n');
    progress->line_open = false;
}

static RtText step_time_text(double seconds)
{
    double number = seconds < 1 ? seconds * 1e3 : seconds;
    RtText text = {""};
    rt_text_append(&text, "%.*f %s", (number < 100) + (number < 10) + (number < 1), number,
                   seconds < 1 ? "ms" : "s");
    return text;
}

/* The first step also sets everything up, so it counts only if it is the only one. */
void rt_progress_summarize(const RtProgress *progress, const RtPlan *plan, double idle_share)
{
    int64_t steps = progress->step - progress->first;
    if (steps == 0)
        return;
    double seconds = steps == 1 ? progress->seconds
                                : (progress->seconds - progress->first_seconds) / (steps - 1);
    RtText text = {""};
    rt_text_append(&text, "a step took %s (predicted %s)", step_time_text(seconds).text,
                   step_time_text(plan->step_seconds).text);
    if (!isnan(idle_share))
        rt_text_append(&text, ", with %.0f%% idle (predicted %.0f%%)", 100 * idle_share,
                       100 * plan->idle_share);
    puts(text.text);
}
