/* The processes take turns of one page each, until none has more to say. */
#include "rtlib/measure/collect.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    char text[8192];
} Page;

void rt_collect_lines(const RtProcess *process, FILE *out, int64_t count, RtLinePrinter *print,
                      const void *context)
{
    Page *pages = rt_allocate(process->place.n_ranks, sizeof *pages);
    char *own = pages[process->place.rank].text;
    for (int64_t next = 0, more = true; more;) {
        char *end = stpcpy(own, "");
        while (next < count && end - own + sizeof(RtText) <= sizeof *pages) {
            RtText line = {""};
            print(context, next++, &line);
            end = stpcpy(end, line.text);
        }
        rt_all_gather(process->transport, &process->everyone, pages, sizeof *pages);
        more = false;
        for (int rank = 0; rank < process->place.n_ranks; rank++) {
            more |= pages[rank].text[0] != '\0';
            if (out)
                fputs(pages[rank].text, out);
        }
    }
    free(pages);
}
