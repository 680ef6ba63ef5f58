/* Sums and gathers among teams that overlap, over lengths on both sides of a mailbox's. */
#include "rtlib/transport/shared.h"
#include "tests/unit/runtime_test.h"

enum { RANKS = 4, ROUNDS = 60, LONGEST = 2 * RT_MAILBOX_FLOATS + 5 };

static float values[RANKS * LONGEST];

/* Of mixed sizes, so that a sum in another order has other bits. */
static float value_of(int rank, int round, int64_t index)
{
    uint64_t bits = rt_splitmix(rank * ROUNDS + round, index);
    return (float)(bits >> 40) / (1 + bits % 1000);
}

static float sum_of(const RtTeam *team, int round, int64_t index)
{
    float sum = 0;
    for (int member = 0; member < team->size; member++)
        sum += value_of(team->ranks[member], round, index);
    return sum;
}

static void fill(int rank, int round, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = value_of(rank, round, i);
}

static void run_round(RtTransport *transport, int rank, int round)
{
    int ranks[RANKS];
    RtTeam team = {.ranks = ranks, .self = RT_NONE};
    uint64_t members = rt_splitmix(1, round);
    for (int peer = 0; peer < RANKS; peer++) {
        if (!(members >> peer & 1))
            continue;
        if (peer == rank)
            team.self = team.size;
        ranks[team.size++] = peer;
    }
    if (team.self == RT_NONE)
        return;
    int64_t shard = round % 5 ? round % 7 : LONGEST, count = shard * team.size;

    fill(rank, round, count);
    rt_reduce_scatter(transport, &team, values, shard);
    for (int64_t i = 0; i < count; i++)
        CHECK(values[i] == (i / shard == team.self ? sum_of(&team, round, i) : 0));
    rt_all_gather(transport, &team, values, shard * sizeof(float));
    for (int64_t i = 0; i < count; i++)
        CHECK(values[i] == sum_of(&team, round, i));

    fill(rank, round, shard);
    rt_all_reduce(transport, &team, values, shard);
    for (int64_t i = 0; i < shard; i++)
        CHECK(values[i] == sum_of(&team, round, i));
}

static void run_process(const RtPlace *place)
{
    RtTransport *transport = rt_transport_open(NULL, place, place->rank % 2);
    for (int round = 0; round < ROUNDS; round++)
        run_round(transport, place->rank, round);
    rt_transport_close(transport);
}

int main(void)
{
    run_ranks(RANKS, run_process);
    return 0;
}
