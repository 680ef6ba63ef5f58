/* Says what each time mark follows, for `--profile`. rtlib/measure/profile.h has the format. */
#include "codegen/marks.h"

#include <inttypes.h>
#include <string.h>

#include "codegen/emit.h"
#include "rtlib/measure/profile.h"

enum { MOST_NAMED = 3 };

Marks list_marks(const Program *program, const Task *task, int stage)
{
    Marks marks = {0};
    for (int which = 0; which < pieces_per_stage(program->schedule); which++) {
        const Routine *routines = task->pieces[piece_in(program, stage, which)].routines;
        for (const Routine *routine = routines; routine < routines + N_PHASES; routine++)
            for (int i = 0; is_marked(task, routine) && i < routine->n_steps; i++)
                PUSH(permanent, marks.items, marks.count, (Mark){routine, &routine->steps[i]});
    }
    return marks;
}

static double distinct_elements(const Node *node)
{
    double count = 1;
    for (int axis = 0; axis < node->type.rank; axis++)
        count *= node->access.strides.of[axis] ? (double)node->type.dims[axis] : 1;
    return count;
}

/* The least that it must read and write. A call without arithmetic moves elements from its first
 * input to its result, and touches no more of a table than it takes or gives. */
static double bytes_moved(const Step *step)
{
    const Node *call = step->call;
    double most = (double)MAX_ELEMENTS, bytes = 0;
    if (call && call->n_inputs && !call->op->library->flops)
        most = (double)MIN(type_count(call->type), type_count(call->inputs[0]->type));
    for (const Touch *touch = step->touches; touch < step->touches + step->n_touches; touch++) {
        const Node *node = touch->node;
        bool again = node->access.buffer->home == IN_INDEX;
        for (const Touch *earlier = step->touches; earlier < touch; earlier++)
            again |= earlier->node == node;
        int times = again ? 0 : touch->writes && (node->adds || node->op->adds) ? 2 : 1;
        bytes += times * MIN(distinct_elements(node), most) * elements[node->type.element].bytes;
    }
    return bytes;
}

/* The first few of the distinct words. */
typedef struct {
    int count;
    const char *words[MOST_NAMED + 1];
} Few;

static void add_word(Few *few, const char *word)
{
    for (int i = 0; i < few->count; i++)
        if (strcmp(few->words[i], word) == 0)
            return;
    if (*word && few->count <= MOST_NAMED)
        few->words[few->count++] = word;
}

static void print_few(const Few *few, const char *separator, FILE *out)
{
    for (int i = 0; i < few->count; i++)
        fprintf(out, "%s%s", i ? separator : "", i < MOST_NAMED ? printable(few->words[i]) : "...");
    fputs(few->count ? "\t" : "-\t", out);
}

static void print_mark(Mark mark, FILE *out)
{
    const Node *call = mark.step->call;
    const Kernel *kernel = mark.step->kernel;
    Few names = {0}, operators = {0};
    for (int i = 0; i < (call ? 1 : kernel->n_nodes); i++) {
        const Node *node = call ? call : kernel->nodes[i];
        add_word(&names, node->origin->name);
        add_word(&operators, call ? call->op->name : node->origin->op);
    }
    fprintf(out, "%.0f\t%.0f\t%s\t",
            call && call->op->library->flops ? call->op->library->flops(call) : 0,
            bytes_moved(mark.step), phase_names[mark.routine->phase]);
    print_few(&names, ", ", out);
    print_few(&operators, "+", out);
    for (int i = 0; call && i < call->n_inputs; i++)
        fprintf(out, "%s %s", shape_text(call->inputs[i]->type),
                i + 1 < call->n_inputs ? "" : "-> ");
    fprintf(out, "%s\n", shape_text(call ? call->type : kernel->shape));
}

const char *print_marks(const Program *program, uint64_t fingerprint)
{
    Text text;
    text_open(&text);
    line(&text, "%016" PRIx64 " " SIGNATURE ". What --profile times.", fingerprint);
    for (const Task *task = program->tasks; task < program->tasks + RT_TASKS; task++) {
        for (int stage = 0; task->available && stage < program->n_stages; stage++) {
            Marks marks = list_marks(program, task, stage);
            for (int i = 0; i < marks.count; i++) {
                fprintf(text.out, "%d\t%d\t%d\t", task->kind, stage,
                        marks.items[i].routine->phase >= PHASE_NORM);
                print_mark(marks.items[i], text.out);
            }
        }
    }
    return text_close(&text);
}
