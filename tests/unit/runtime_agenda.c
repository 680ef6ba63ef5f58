/* Operations that finish only when both parties have issued them, as NCCL's do, on processes that
 * run one at a time. They all finish if the agendas agree, and if waiting processes do chores. */
#include "rtlib/transport/agenda.h"
#include "rtlib/transport/transport.h"
#include "tests/unit/runtime_test.h"

enum { RANKS = 4, ROUNDS = 20, POSTS = 10, CAPACITY = RANKS * POSTS };
enum { OPERATIONS = RANKS * ROUNDS * POSTS };

typedef struct {
    RtAgenda agenda;
    atomic_int *parties; /* by operation: those that have issued it */
} Process;

static void serve(void *context)
{
    const Process *process = context;
    for (int operation; rt_agenda_take(&process->agenda, &operation);) {
        process->parties[operation]++;
        while (process->parties[operation] < 2)
            usleep(20);
    }
}

static void run_process(const RtPlace *place)
{
    RtPlan plan = {0};
    RtTransport *transport = rt_transport_open(&plan, place, false);
    RtTaskPlan task = {0};
    int64_t agenda_bytes = rt_agenda_bytes(RANKS, CAPACITY);
    char *board = rt_queues_open(transport, &task, agenda_bytes + OPERATIONS * sizeof(atomic_int));
    Process process = {{board, CAPACITY, .rank = place->rank},
                       (atomic_int *)(board + agenda_bytes)};
    RtTeam everyone = {RANKS, (int[]){0, 1, 2, 3}, place->rank};
    rt_transport_set_chores(transport, serve, &process);
    for (int round = 0; round < ROUNDS; round++) {
        /* One process sits each round out, and so issues its part only as a chore. */
        for (int i = 0; place->rank != round % RANKS && i < POSTS; i++) {
            int operation = (round * RANKS + place->rank) * POSTS + i;
            int peer = (place->rank + 1 + rt_splitmix(0, operation) % (RANKS - 1)) % RANKS;
            rt_agenda_post(&process.agenda, 2, (int[]){place->rank, peer}, operation);
            serve(&process);
        }
        rt_meet(transport, &everyone);
    }
    rt_transport_set_chores(transport, NULL, NULL);
    for (int operation = 0; operation < OPERATIONS; operation++) {
        int round = operation / POSTS / RANKS, poster = operation / POSTS % RANKS;
        CHECK(process.parties[operation] == (poster == round % RANKS ? 0 : 2));
    }
    rt_queues_close(transport);
    rt_transport_close(transport);
}

int main(void)
{
    run_ranks(RANKS, run_process);
    return 0;
}
