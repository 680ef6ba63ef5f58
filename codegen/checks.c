/* Prints the calls of rtlib/pipecc_watch.h around a step. Dead scratch space is kept full of
 * poison: a buffer must find it there when it starts to live, and no step may read it. */
#include <inttypes.h>

#include "codegen/routine.h"
#include "rtlib/pipecc_watch.h"

static const char *maker_text(const ModelNode *origin, Phase phase)
{
    if (!*origin->op)
        return format("the step's %s", phase_names[phase]);
    const char *part = phase == PHASE_WEIGHTS  ? phase_names[PHASE_BACKWARD]
                       : phase < PHASE_FORWARD ? phase_names[PHASE_FORWARD]
                                               : phase_names[phase];
    return format("the %s of node %s (%s)", part, quoted(origin->name), printable(origin->op));
}

/* `shown` gives the name, the origin, the type and the strides. */
static void print_watch(Printer *printer, const char *role, Node shown, const char *address)
{
    Type type = shown.type;
    line(&printer->body, "{");
    line(&printer->body,
         "static const RtWatched watched = {RT_WATCH_%s, %s, %s, %d, %s, {%s, %d, {%s}}, {%s}};",
         role, shown.name ? c_string(printable(shown.name)) : "NULL",
         c_string(maker_text(shown.origin, printer->routine->phase)), shown.origin->position,
         type.element == BF16 ? "true" : "false",
         elements[type.element == BF16 ? F32 : type.element].runtime, type.rank,
         c_numbers(type.rank, type.dims), c_numbers(type.rank, shown.access.strides.of));
    line(&printer->body, "rt_watch(frame, &watched, %s);", address);
    line(&printer->body, "}");
}

static void print_poison(Printer *printer, const char *address, int64_t bytes)
{
    static Scalar words[ALIGNMENT / sizeof(int32_t)];
    static const Buffer poison = {IN_CONSTANT, {I32, 1, {LENGTH(words)}}, .values = words};
    for (int i = 0; i < LENGTH(words); i++)
        words[i].whole = RT_POISON;
    const char *source = pointer_to_buffer(printer, &poison, false);
    line(&printer->body, "rt_poison(frame, %s, %s, %" PRId64 ");", source, address,
         round_up(bytes, ALIGNMENT));
}

static void kill_buffer(Printer *printer, const Buffer *buffer)
{
    print_poison(printer, pointer_to_buffer(printer, buffer, true), type_bytes(buffer->type));
}

static bool is_planned(const Buffer *buffer)
{
    return buffer->home == IN_TEMPORARY && !buffer->exposed;
}

/* A stash slot holds what its last microbatch left, so it is only filled. */
static void print_birth(Printer *printer, const Buffer *buffer)
{
    Type words = {I32, 1, {round_up(type_bytes(buffer->type), ALIGNMENT) / elements[I32].bytes}};
    if (buffer->stashed)
        kill_buffer(printer, buffer);
    else
        print_watch(printer, "FREE",
                    (Node){.type = words,
                           .origin = printer->origin,
                           .name = buffer->name,
                           .access.strides = strides_row_major(words)},
                    pointer_to_buffer(printer, buffer, true));
}

static void print_operand(Printer *printer, const Node *node)
{
    Node shown = *node;
    shown.name = node->name ? node->name : node->access.buffer->name;
    for (int axis = 0; axis < shown.type.rank; axis++)
        shown.type.dims[axis] = shown.access.strides.of[axis] ? shown.type.dims[axis] : 1;
    Home home = node->access.buffer->home;
    print_watch(printer,
                home == IN_TEMPORARY                      ? "TEMPORARY"
                : home == IN_RECEIVED                     ? "MESSAGE"
                : home == IN_CONSTANT || home == IN_CACHE ? "CONSTANT"
                                                          : "STATE",
                shown, pointer_to(printer, node, false));
}

/* The norm is the first to read a group's gradients once they are complete. */
static void print_gradients(Printer *printer, const Group *group)
{
    for (int i = 0; i < group->n_tensors; i++) {
        Tensor *tensor = group->tensors[i];
        Node shown = {.type = tensor->type,
                      .origin = printer->origin,
                      .name = tensor->name,
                      .access.strides = tensor_strides(tensor)};
        print_watch(printer, "GRADIENT", shown,
                    pointer_to_buffer(printer, &(Buffer){IN_SUMS, .tensor = tensor}, false));
    }
}

void print_checks_before(Printer *printer, const Step *step)
{
    const Program *program = printer->source->program;
    if (step == printer->routine->steps)
        print_poison(
            printer, "frame->scratch",
            printer->task->workers[stage_of(program, printer->routine->piece)].scratch_bytes);
    print_watch(printer, "STEP", (Node){.origin = printer->origin}, "NULL");
    if (step->kernel && step->kernel->partials)
        print_birth(printer, step->kernel->partials);
    for (const Touch *touch = step->touches; touch < step->touches + step->n_touches; touch++) {
        const Buffer *buffer = touch->node->access.buffer;
        const char **born = symbol_of(&printer->born, buffer);
        bool first = !*born;
        *born = "";
        if (first && touch->writes && is_planned(buffer))
            print_birth(printer, buffer);
        if (first && printer->routine->phase == PHASE_NORM && buffer->home == IN_SUMS &&
            buffer->tensor->role == TENSOR_SHARD)
            print_gradients(printer, buffer->tensor->group);
        bool own = step->kernel && touch->node->kernel == step->kernel;
        if (!touch->writes && !own && buffer->home != IN_INDEX)
            print_operand(printer, touch->node);
    }
}

static void print_exposure(Printer *printer, Exposure exposure)
{
    Node shown = *exposure.value;
    shown.type = exposure.place->type;
    shown.access = exposure.place->access;
    Home home = shown.access.buffer->home;
    const char *role = shown.op->library && !shown.op->library->function            ? "DUMP"
                       : shown.op == &op_input                                      ? "INPUT"
                       : home == IN_SUMS || home == IN_VALUES || home == IN_MOMENTS ? "LASTING"
                                                                                    : "VALUE";
    print_watch(printer, role, shown, pointer_to(printer, exposure.place, *role != 'D'));
}

void print_checks_after(Printer *printer, const Step *step)
{
    for (int i = 0; i < step->n_exposures; i++)
        print_exposure(printer, step->exposures[i]);
    if (step->kernel && step->kernel->partials)
        kill_buffer(printer, step->kernel->partials);
    for (const Touch *touch = step->touches; touch < step->touches + step->n_touches; touch++) {
        const Buffer *buffer = touch->node->access.buffer;
        if (is_planned(buffer) && !buffer->stashed &&
            buffer->last_step <= step - printer->routine->steps)
            kill_buffer(printer, buffer);
    }
}
