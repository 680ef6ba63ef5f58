/* Prints the function that fills in a table of actions when a stage starts. What repeats becomes a
 * loop, so the source does not grow with the number of microbatches. */
#include "codegen/emit.h"

enum { LONGEST_PERIOD = 4096, FEWEST_TURNS = 3 };

static const char *const phase_constants[N_PHASES] = {"PREPARE", "COUNT", "FORWARD", "BACKWARD",
                                                      "WEIGHTS", "NORM",  "UPDATE",  "AFTER_STEP"};

/* In each turn, each of `period` actions moves on by a fixed number of microbatches. */
typedef struct {
    int period, turns;
} Repeat;

static bool continues(const RtAction *actions, int period, int index)
{
    const RtAction *first = &actions[index % period], *own = &actions[index];
    return own->verb == first->verb && own->target == first->target && own->ahead == first->ahead &&
           own->flags == first->flags &&
           own->microbatch - own[-period].microbatch ==
               first[period].microbatch - first->microbatch;
}

/* The one from the first action on that saves most lines. */
static Repeat find_repeat(const RtAction *actions, int count)
{
    Repeat best = {1, 1};
    for (int period = 1; period <= MIN(count / FEWEST_TURNS, LONGEST_PERIOD); period++) {
        int saved = best.period * (best.turns - 1), end = period;
        if (count - period <= saved)
            break;
        /* A multiple of the best period would only walk over the same actions again. */
        if (period % best.period == 0 && FEWEST_TURNS * period <= saved)
            continue;
        while (end < count && continues(actions, period, end))
            end++;
        if (end / period >= FEWEST_TURNS && period * (end / period - 1) > saved)
            best = (Repeat){period, end / period};
    }
    return best;
}

static const char *flags_text(unsigned flags)
{
    static const char *const names[] = {"RT_TAKE", "RT_FREE", "RT_KEEP", "RT_REPLAY",
                                        "RT_EVERYONE"};
    const char *text = "";
    for (int bit = 0; bit < LENGTH(names); bit++)
        if (flags & 1U << bit)
            text = format("%s%s%s", text, *text ? " | " : "", names[bit]);
    return *text ? text : "0";
}

static void print_action(StageSource *source, RtAction action, int stride)
{
    static const char *const verbs[] = {"RT_RUN",    "RT_CLEAR",  "RT_REDUCE",
                                        "RT_GATHER", "RT_REPORT", "RT_NARROW"};
    const Program *program = source->program;
    const char *target =
        action.verb == RT_RUN
            ? format("%s%s", piece_of(action) >= program->n_stages ? "PHASES + " : "",
                     phase_constants[phase_of(action)])
            : source->groups[action.target].index;
    const char *turn = stride == 0 ? "" : stride == 1 ? " + i" : format(" + %d * i", stride);
    line(&source->tables, "*next++ = action(%s, %s, %d, %d%s, %s);", verbs[action.verb], target,
         action.ahead, action.microbatch, turn, flags_text(action.flags));
}

const char *print_actions(StageSource *source, const char *symbol, Schedule schedule, Text *text)
{
    if (!schedule.n_actions)
        return "{0, NULL}";
    line(text, "static RtAction %s[%d];\n", symbol, schedule.n_actions);
    line(&source->tables, "next = %s;", symbol);
    for (int done = 0; done < schedule.n_actions;) {
        const RtAction *actions = schedule.actions + done;
        Repeat repeat = find_repeat(actions, schedule.n_actions - done);
        bool loops = repeat.turns > 1;
        if (loops)
            line(&source->tables, "for (int i = 0; i < %d; i++) {", repeat.turns);
        for (int i = 0; i < repeat.period; i++)
            print_action(source, actions[i],
                         loops ? actions[i + repeat.period].microbatch - actions[i].microbatch : 0);
        if (loops)
            line(&source->tables, "}");
        done += repeat.period * repeat.turns;
    }
    return format("{%d, %s}", schedule.n_actions, symbol);
}
