/* Counts naps rather than reading a clock, so that a run may be suspended for any time. */
#include "rtlib/cuda/watchdog.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>

#include "rtlib/control.h"
#include "rtlib/support.h"

struct RtWatchdog {
    long seconds;
    sem_t dismissed;
    pthread_t thread;
};

/* Returns false once dismissed. */
static bool nap_for_a_second(RtWatchdog *watchdog)
{
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec++;
    while (sem_timedwait(&watchdog->dismissed, &end) != 0)
        if (errno != EINTR)
            return true;
    return false;
}

static void *watch(void *context)
{
    RtWatchdog *watchdog = context;
    int64_t seen = rt_control_progress();
    for (long idle = 0; nap_for_a_second(watchdog);) {
        int64_t progress = rt_control_progress();
        idle = progress == seen ? idle + 1 : 0;
        seen = progress;
        if (idle >= watchdog->seconds)
            rt_fail("no stage has made progress for %ld s, so a process, a GPU or a link between "
                    "GPUs has stopped answering\n"
                    "  note: NCCL_DEBUG=INFO may show which; " RT_ENV_TIMEOUT
                    " sets the seconds to wait",
                    idle);
    }
    return NULL;
}

RtWatchdog *rt_watchdog_start(void)
{
    RtWatchdog *watchdog = rt_allocate(1, sizeof *watchdog);
    watchdog->seconds = rt_control_timeout();
    sem_init(&watchdog->dismissed, 0, 0);
    watchdog->thread = rt_start_thread(watch, watchdog);
    return watchdog;
}

void rt_watchdog_stop(RtWatchdog *watchdog)
{
    sem_post(&watchdog->dismissed);
    pthread_join(watchdog->thread, NULL);
    sem_destroy(&watchdog->dismissed);
    free(watchdog);
}
