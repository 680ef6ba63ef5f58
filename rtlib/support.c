/* Memory, short texts and threads for the rest of the runtime. */
#include "rtlib/support.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void rt_text_append(RtText *text, const char *format, ...)
{
    size_t length = strlen(text->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->text + length, sizeof text->text - length, format, arguments);
    va_end(arguments);
}

RtText rt_bytes_text(int64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = bytes;
    int unit = 0;
    while (amount >= 1024) {
        amount /= 1024;
        unit++;
    }
    RtText text = {""};
    rt_text_append(&text, "%.*f %s", unit > 0, amount, units[unit]);
    return text;
}

bool rt_starts_with(const char *bytes, int64_t size, const char *prefix)
{
    return size >= (int64_t)strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

void *rt_allocate(int64_t count, size_t size)
{
    void *memory = calloc(rt_most(count, 1), size);
    if (!memory)
        rt_fail("out of memory");
    return memory;
}

void *rt_grow(void *items, int64_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0;
    void *grown = full ? reallocarray(items, rt_most(2 * count, 1), size) : items;
    if (!grown)
        rt_fail("out of memory");
    return grown;
}

void *rt_copy(const void *bytes, int64_t size)
{
    return memcpy(rt_allocate(size, 1), bytes, size);
}

char *rt_print(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        rt_fail("out of memory");
    return text;
}

void *rt_map(int64_t bytes, const char *purpose)
{
    size_t length = rt_most(bytes, 1);
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        rt_fail("%s needs %s of memory, which is more than this machine will give", purpose,
                rt_bytes_text(bytes).text);
    madvise(memory, length, MADV_HUGEPAGE);
    return memory;
}

void rt_unmap(void *memory, int64_t bytes)
{
    munmap(memory, rt_most(bytes, 1));
}

pthread_t rt_start_thread(void *(*work)(void *context), void *context)
{
    pthread_t thread;
    errno = pthread_create(&thread, NULL, work, context);
    if (errno)
        rt_fail("cannot start a thread: %m");
    return thread;
}

int rt_first_rank(const RtPlan *plan, int stage)
{
    int rank = 0;
    for (int i = 0; i < stage; i++)
        rank += plan->replicas[i];
    return rank;
}

bool rt_task_reads(const RtTaskPlan *task, int input)
{
    for (int i = 0; i < task->n_inputs; i++)
        if (task->inputs[i] == input)
            return true;
    return false;
}

RtReach rt_table_reach(const RtTable *table)
{
    RtReach reach = {0};
    for (int i = 0; i < table->n_actions; i++) {
        reach.lead = rt_most(reach.lead, table->actions[i].ahead);
        reach.lag = rt_least(reach.lag, table->actions[i].ahead);
    }
    return reach;
}
