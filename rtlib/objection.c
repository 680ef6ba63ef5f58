/* Processes count their objections, and exchange the messages only if there are any. */
#include "rtlib/objection.h"

#include <stdarg.h>
#include <stdio.h>

#include "rtlib/process.h"

/* Global, because a library call objects with no process at hand. */
static bool hearing;
static RtMessage objection;

void rt_hearing_open(void)
{
    hearing = true;
    objection.text[0] = '\0';
}

void rt_object(const char *format, ...)
{
    RtMessage message;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    if (!hearing)
        rt_fail("%s", message.text);
    if (!rt_objection())
        objection = message;
}

static void take_first_objection(RtProcess *process)
{
    RtMessage *all = rt_process_gather(process, &objection, sizeof objection);
    for (int rank = process->place.n_ranks - 1; rank >= 0; rank--)
        if (all[rank].text[0])
            objection = all[rank];
    free(all);
}

bool rt_hearing_close(RtProcess *process, float *sum)
{
    enum { OBJECTORS, SUM, N_TOTALS };
    float totals[N_TOTALS] = {rt_objection() != NULL, sum ? *sum : 0};
    hearing = false;
    rt_all_reduce(process->transport, &process->everyone, totals, N_TOTALS);
    if (sum)
        *sum = totals[SUM];
    if (totals[OBJECTORS] > 0)
        take_first_objection(process);
    return totals[OBJECTORS] == 0;
}

const char *rt_objection(void)
{
    return objection.text[0] ? objection.text : NULL;
}
