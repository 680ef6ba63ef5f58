/* Searches for the layout and the schedule with the shortest predicted step that fit the memory
 * budget, or that need the least memory if none does. It tries every layout if they are few.
 * Otherwise it starts from some good guesses, and moves cuts and replicas while that helps. Each
 * schedule is searched alone, so `auto` finds whatever naming one would. */
#include <math.h>

#include "passes/plan.h"

/* Effort is counted in actions played. */
enum {
    EFFORT_FOR_CUTS = 300000,
    EFFORT_FOR_WORKERS = 3000000,
    LARGEST_TRIAL = 2000000,
    FIXED_EFFORT = 40
};
enum { MESSAGES_HELD = 4, SCRATCH_MESSAGES = 4 }; /* for each peer, and a guess at scratch space */

static const double noticeable = 1e-9;  /* share of a step; below it, the earlier layout stands */
static const double unasked_memory = 2; /* times what 1f1b takes, where no limit is given */

typedef struct {
    double bytes, seconds; /* of the fullest process, and of a step */
} Score;

typedef struct {
    Program trial, best; /* `best` has no stages until one has been tried */
    Score score;
    double effort;
} Search;

static void start_layout(Arena *arena, Program *program, const ScheduleKind *kind, int n_stages)
{
    program->schedule = kind;
    program->n_stages = n_stages;
    program->n_pieces = n_stages * pieces_per_stage(kind);
    program->stages = NEW(arena, Stage, n_stages);
    program->extents = NEW(arena, Extent, program->n_pieces);
    for (int stage = 0; stage < n_stages; stage++)
        for (int which = 0; which < pieces_per_stage(kind); which++)
            program->extents[piece_in(program, stage, which)].stage = stage;
    program->extents[program->n_pieces - 1].end = program->model->n_nodes;
}

void set_delays(Program *program)
{
    int later = 0;
    for (Stage *stage = program->stages + program->n_stages; stage-- > program->stages;) {
        stage->delay = (int)divide_up(later, program->microbatches / program->n_synced);
        later += stage->replicas;
    }
    for (int i = 0; i < program->n_stages; i++) {
        const int delays[] = {[DELAY_NONE] = 0,
                              [DELAY_OWN] = program->stages[i].delay,
                              [DELAY_OF_FIRST] = program->stages[0].delay,
                              [DELAY_ONE] = 1};
        program->stages[i].delay = delays[program->schedule->delay];
    }
}

static void set_cut(Program *program, int piece, int end)
{
    program->extents[piece].end = program->extents[piece + 1].first = end;
}

static void copy_layout(Program *to, const Program *from)
{
    *to = *from;
    to->stages = arena_copy(permanent, from->stages, (size_t)from->n_stages, sizeof *from->stages);
    to->extents =
        arena_copy(permanent, from->extents, (size_t)from->n_pieces, sizeof *from->extents);
}

/* ---- One layout ---- */

static double flight_bytes(Arena *arena, const Program *program, int stage, Schedule table)
{
    double bytes = 0;
    for (int which = 0; which < pieces_per_stage(program->schedule); which++) {
        int piece = piece_in(program, stage, which);
        Extent extent = program->extents[piece];
        Load load = load_between(program->costs, extent.first, extent.end);
        Slots slots = count_slots(arena, program, piece, table);
        double in = program->costs->forward_bytes[extent.first],
               out = program->costs->forward_bytes[extent.end];
        bytes += slots.stashes * (load.stashed + program->schedule->splits * load.deferred) +
                 slots.messages * in + SCRATCH_MESSAGES * (in + out);
        bytes += piece > 0 ? MESSAGES_HELD * in * count_peers(program, piece, piece - 1) : 0;
        bytes += piece < program->n_pieces - 1
                     ? MESSAGES_HELD * out * count_peers(program, piece, piece + 1)
                     : 0;
    }
    return bytes;
}

static Schedule with_replays(Arena *arena, const Program *program, int stage, Schedule order,
                             int replays)
{
    for (int which = 0; which < pieces_per_stage(program->schedule); which++)
        order = add_replays(arena, program, piece_in(program, stage, which), order, replays);
    return order;
}

static Score score_layout(Program *program)
{
    Arena arena = {0};
    set_delays(program);
    Load *loads = NEW(&arena, Load, program->n_stages);
    weigh_stages(program, loads, NEW(&arena, double, program->n_stages));
    Schedule *tables = NEW(&arena, Schedule, program->n_stages);
    Score score = {0};
    for (int i = 0; i < program->n_stages; i++) {
        const Stage *stage = &program->stages[i];
        Schedule order = order_microbatches(&arena, program, i, stage->delay);
        tables[i] = with_replays(&arena, program, i, order, stated_replays(program, i));
        double state = state_bytes(program, loads[i], stage->replicas, stage->delay + 1);
        double bytes = state + flight_bytes(&arena, program, i, tables[i]);
        const Settings *settings = &program->model->settings;
        if (settings->memory && bytes > (double)program->budget &&
            settings->recompute == RECOMPUTE_AUTO) {
            tables[i] = with_replays(&arena, program, i, order, turns_of(program, i));
            bytes = state + flight_bytes(&arena, program, i, tables[i]);
        }
        score.bytes = fmax(score.bytes, bytes);
    }
    score.seconds = time_step(&arena, program, tables, false).step_seconds;
    arena_free(&arena);
    return score;
}

static bool is_better(Score a, Score b, int64_t budget)
{
    if (budget && fmax(a.bytes, b.bytes) > (double)budget && a.bytes != b.bytes)
        return a.bytes < b.bytes;
    return a.seconds < b.seconds * (1 - noticeable);
}

static double effort_of(const Program *program, int n_pieces)
{
    return FIXED_EFFORT + program->costs->n_ties + 3.0 * n_pieces * program->microbatches;
}

static bool try_layout(Search *search)
{
    Score score = score_layout(&search->trial);
    search->effort -= effort_of(&search->trial, search->trial.n_pieces);
    if (search->best.n_stages && !is_better(score, search->score, search->trial.budget))
        return false;
    copy_layout(&search->best, &search->trial);
    search->score = score;
    return true;
}

/* ---- Every layout ---- */

static double combinations(int n, int k)
{
    return k > n ? 0 : exp(lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1));
}

static void try_all_cuts(Search *search, int piece)
{
    Program *trial = &search->trial;
    int after = trial->n_pieces - 1 - piece;
    if (!after)
        try_layout(search);
    for (int end = trial->extents[piece].first + 1; after && end <= trial->model->n_nodes - after;
         end++) {
        set_cut(trial, piece, end);
        try_all_cuts(search, piece + 1);
    }
}

static void try_all_replicas(Search *search, int stage, int workers)
{
    int after = search->trial.n_stages - 1 - stage;
    for (int replicas = after ? 1 : workers; replicas <= workers - after; replicas++) {
        search->trial.stages[stage].replicas = replicas;
        if (after)
            try_all_replicas(search, stage + 1, workers - replicas);
        else
            try_all_cuts(search, 0);
    }
}

/* ---- Guesses, and their neighbours ---- */

static void try_balanced(Search *search)
{
    for (int by_memory = 0; by_memory <= (search->trial.model->settings.memory > 0); by_memory++) {
        Arena arena = {0};
        balance_cuts(&arena, &search->trial, by_memory);
        arena_free(&arena);
        try_layout(search);
    }
}

/* Moves `count` cuts from `first` on by the same distance, as far as their neighbours allow. */
static bool try_moving(Search *search, int first, int count, int distance)
{
    Program *trial = &search->trial;
    if (trial->extents[first].end + distance <= trial->extents[first].first ||
        trial->extents[first + count].first + distance >= trial->extents[first + count].end)
        return false;
    for (int i = first; i < first + count; i++)
        set_cut(trial, i, trial->extents[i].end + distance);
    if (try_layout(search))
        return true;
    for (int i = first; i < first + count; i++)
        set_cut(trial, i, trial->extents[i].end - distance);
    return false;
}

static bool try_giving(Search *search, Stage *from, Stage *to)
{
    if (from->replicas == 1)
        return false;
    from->replicas--;
    to->replicas++;
    if (try_layout(search))
        return true;
    from->replicas++;
    to->replicas--;
    return false;
}

static void improve(Search *search, bool moves_replicas)
{
    Program *trial = &search->trial;
    copy_layout(trial, &search->best);
    REQUIRE(trial->model); /* a search improves only after it has found a layout */
    int reach = trial->model->n_nodes / trial->n_pieces;
    for (bool moved = true; moved && search->effort > 0;) {
        moved = false;
        for (int count = 1; count <= 3; count++)
            for (int first = 0; first + count < trial->n_pieces; first++)
                for (int distance = 1; distance <= reach && search->effort > 0;
                     distance += 1 + distance / 4)
                    moved |= try_moving(search, first, count, distance) ||
                             try_moving(search, first, count, -distance);
        for (Stage *stage = trial->stages + 1;
             moves_replicas && stage < trial->stages + trial->n_stages && search->effort > 0;
             stage++)
            moved |= try_giving(search, stage, stage - 1) || try_giving(search, stage - 1, stage);
    }
}

/* ---- One schedule ---- */

typedef struct {
    int n_stages;
    const int *replicas, *ends;
} Request;

static void lay_out_request(Program *trial, const ScheduleKind *kind, Request request)
{
    start_layout(permanent, trial, kind, request.n_stages);
    for (int stage = 0; stage < request.n_stages; stage++)
        trial->stages[stage].replicas = request.replicas[stage];
    for (int piece = 0; request.ends && piece < trial->n_pieces - 1; piece++)
        set_cut(trial, piece, request.ends[piece]);
}

/* With fewer microbatches than stages the cuts hardly change the step, so they are left balanced,
 * which also shares out the memory. */
static void search_cuts(Search *search, const ScheduleKind *kind, Request request)
{
    Program *trial = &search->trial;
    lay_out_request(trial, kind, request);
    if (request.ends) {
        try_layout(search);
        return;
    }
    try_balanced(search);
    if (trial->microbatches < trial->n_stages && !trial->model->settings.memory)
        return;
    if (combinations(trial->model->n_nodes - 1, trial->n_pieces - 1) *
            effort_of(trial, trial->n_pieces) <=
        search->effort)
        try_all_cuts(search, 0);
    else
        improve(search, false);
}

/* `spread` is the guess with unequal replicas, if there is one. */
static void search_workers(Search *search, const ScheduleKind *kind, Request spread)
{
    Program *trial = &search->trial;
    int workers = trial->model->settings.workers, n_nodes = trial->model->n_nodes,
        each = pieces_per_stage(kind);
    int most = MIN(workers, n_nodes / each);
    double whole = 0;
    for (int count = 1; count <= most; count++)
        whole += combinations(workers - 1, count - 1) *
                 combinations(n_nodes - 1, each * count - 1) * effort_of(trial, each * count);
    for (int count = 1; count <= most; count++) {
        if (whole > EFFORT_FOR_WORKERS &&
            (workers % count || (count > 1 && effort_of(trial, each * count) > LARGEST_TRIAL)))
            continue;
        start_layout(permanent, trial, kind, count);
        for (int stage = 0; stage < count; stage++)
            trial->stages[stage].replicas = workers / count;
        if (whole > EFFORT_FOR_WORKERS)
            try_balanced(search);
        else
            try_all_replicas(search, 0, workers);
    }
    if (whole <= EFFORT_FOR_WORKERS)
        return;
    if (spread.n_stages && spread.n_stages <= most &&
        effort_of(trial, each * spread.n_stages) <= LARGEST_TRIAL) {
        spread.ends = each == 1 ? spread.ends : NULL;
        lay_out_request(trial, kind, spread);
        if (each == 1)
            try_layout(search);
        else
            try_balanced(search);
    }
    improve(search, true);
}

static bool suits_auto(const Program *program, const ScheduleKind *kind, Request request)
{
    int each = pieces_per_stage(kind);
    if (!program->model->loss || request.n_stages == 1)
        return kind == plain_schedule;
    return kind->delay == DELAY_NONE &&
           (each == 1 ||
            (!request.ends && each * MAX(request.n_stages, 1) <= program->model->n_nodes));
}

void plan_layout(Program *program, const ScheduleKind *named, int n_stages, const int *replicas,
                 const int *ends)
{
    const Settings *settings = &program->model->settings;
    Request request = {n_stages, replicas, ends}, spread = {0};
    Program base = *program;
    if (!program->model->loss) /* a step is then just a stretch of a stream */
        base.microbatches = MAX(settings->workers, 1);
    if (!replicas) {
        int *spread_replicas = NEW(permanent, int, settings->workers),
            *spread_ends = NEW(permanent, int, settings->workers);
        spread = (Request){spread_workers(permanent, &base, spread_replicas, spread_ends),
                           spread_replicas, spread_ends};
    }
    Search chosen = {0};
    int64_t budget = program->budget;
    for (int i = 1; schedule_at(i); i++) {
        const ScheduleKind *kind = schedule_at(i);
        if (named == auto_schedule ? !suits_auto(program, kind, request) : kind != named)
            continue;
        Search search = {base, .effort = replicas ? EFFORT_FOR_CUTS : EFFORT_FOR_WORKERS};
        (replicas ? search_cuts : search_workers)(&search, kind, replicas ? request : spread);
        if (!budget)
            budget = (int64_t)fmin(unasked_memory * search.score.bytes + 1, 0x1p62);
        if (search.best.n_stages &&
            (!chosen.best.n_stages || is_better(search.score, chosen.score, budget)))
            chosen = search;
    }
    REQUIRE(chosen.best.n_stages);
    chosen.best.microbatches = program->microbatches;
    *program = chosen.best;
}
