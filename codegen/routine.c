/* Prints a routine: a call for each step, on pointers that bear the model's names. */
#include "codegen/routine.h"

#include <inttypes.h>
#include <string.h>

#include "codegen/marks.h"

enum { MOST_NAMED = 4 };

const char *routine_symbol(const Task *task, Phase phase, bool second)
{
    return format("%s_%s%s", task_names[task->kind], second ? "second_" : "", phase_names[phase]);
}

static bool is_second(const Printer *printer)
{
    return printer->routine->piece >= printer->source->program->n_stages;
}

static const char *new_local(Printer *printer, const char *name)
{
    const char *symbol = new_symbol(&printer->scope, &printer->source->globals, name);
    table_set(&printer->source->locals, symbol, printer);
    return symbol;
}

const char *new_global(StageSource *source, const char *name)
{
    return new_symbol(&source->globals, &source->locals, name);
}

/* A pointer out of the frame, declared at the top of the routine. */
static const char *from_frame(Printer *printer, const char *type, const char *name,
                              const char *value)
{
    const char *symbol = table_get(&printer->declared, value);
    if (symbol)
        return symbol;
    symbol = new_local(printer, name);
    table_set(&printer->declared, value, (void *)symbol);
    line(&printer->head, "%s *%s = (%s *)%s;", type, symbol, type, value);
    return symbol;
}

static const char *member(Printer *printer, const char *holder, const void *object)
{
    return format("%s->%s", holder, *symbol_of(&printer->source->members, object));
}

/* Which version of a group's values a routine means. */
static const char *version_name(const Tensor *tensor, Phase phase, bool writes)
{
    if (phase <= PHASE_WEIGHTS)
        return "read";
    return writes || (phase == PHASE_AFTER_STEP && !tensor->assigned) ? "next" : "current";
}

static const char *state_pointer(Printer *printer, const Buffer *buffer, bool writes)
{
    const Tensor *tensor = buffer->tensor;
    const Group *group = tensor->group;
    GroupSymbols symbols = printer->source->groups[group->index];
    const char *view = format("frame->groups[%s]", symbols.index);
    if (buffer->home == IN_NARROW_VALUES)
        return from_frame(printer, "const RtBf16", tensor->name,
                          format("%s.narrow + %" PRId64, view, tensor->offset));
    if (buffer->home == IN_MOMENTS)
        return from_frame(
            printer, "float", format("%s.moment%d", symbols.name, buffer->moment),
            format("%s.moments + %" PRId64, view, buffer->moment * group_shard(group)));
    const char *array =
        buffer->home == IN_SUMS ? "sums" : version_name(tensor, printer->routine->phase, writes);
    bool reads = strcmp(array, "read") == 0;
    const char *name = reads ? symbols.name : format("%s.%s", symbols.name, array);
    if (tensor->role == TENSOR_SHARD)
        return from_frame(printer, "float", name, format("%s.%s + %s.shard", view, array, view));
    const char *type = format("%s%s", reads ? "const " : "", symbols.type);
    return member(printer, from_frame(printer, type, name, format("%s.%s", view, array)), tensor);
}

static const char *scratch_pointer(Printer *printer, const Buffer *buffer)
{
    const char **symbol = symbol_of(&printer->declared, buffer);
    if (*symbol)
        return *symbol;
    const char *type = elements[buffer->type.element].stored;
    *symbol = new_local(printer, buffer->name);
    line(&printer->body, "%s *%s = (%s *)(frame->scratch + %" PRId64 "); /* %s */", type, *symbol,
         type, buffer->offset, shape_text(buffer->type));
    return *symbol;
}

const char *pointer_to_buffer(Printer *printer, const Buffer *buffer, bool writes)
{
    const Routine *routine = printer->routine;
    switch (buffer->home) {
    case IN_CONSTANT:
        return backend_of(printer->source->program)
            ->constant(constant_symbol(printer->source, buffer, printer->origin->name));
    case IN_CACHE:
        return from_frame(printer, elements[buffer->type.element].stored, buffer->name,
                          format("(frame->cache + %" PRId64 ")", buffer->offset));
    case IN_RECEIVED: {
        const char *type = format("const %s", message_type(printer->task, routine->receives));
        return member(printer, from_frame(printer, type, "in", "frame->received"), buffer->field);
    }
    case IN_SENT: {
        const char *type = message_type(printer->task, routine->sends);
        return member(printer, from_frame(printer, type, "out", "frame->sent"), buffer->field);
    }
    case IN_TEMPORARY:
        if (!buffer->stashed)
            return scratch_pointer(printer, buffer);
        return member(printer,
                      from_frame(printer, is_second(printer) ? "SecondStash" : "Stash", "stash",
                                 "frame->stash"),
                      buffer);
    default:
        return state_pointer(printer, buffer, writes);
    }
}

const char *pointer_to(Printer *printer, const Node *node, bool writes)
{
    const char *base = pointer_to_buffer(printer, node->access.buffer, writes);
    return node->access.offset ? format("%s + %" PRId64, base, node->access.offset) : base;
}

/* NULL for plain float32. */
static const char *numbers_of(const Program *program, const Node *call)
{
    if (!call->op->library->narrows || call->op->library->only_bf16)
        return NULL;
    if (call->inputs[0]->type.element == BF16)
        return call->type.element == BF16 ? "RT_NUMBERS_BF16" : "RT_NUMBERS_BF16_TO_F32";
    bool rounds =
        program->model->settings.precision == PRECISION_TF32 && is_of_microbatch(call->phase);
    return rounds ? "RT_NUMBERS_TF32" : NULL;
}

static const char *descriptor(StageSource *source, const Node *call)
{
    const Library *library = call->op->library;
    Text text;
    text_open(&text);
    library->describe(call, text.out);
    const char *numbers = numbers_of(source->program, call);
    if (numbers)
        fprintf(text.out, "    .numbers = %s,\n", numbers);
    const char *fields = text_close(&text);
    const char *key = format("%s%s", library->function, fields);
    const char *symbol = table_get(&source->shared, key);
    if (!symbol) {
        symbol = new_global(source,
                            format("%s.%s", call->origin->name, library->function + strlen("rt_")));
        table_set(&source->shared, key, (void *)symbol);
        fprintf(source->descriptors.out, "static %s %s = {\n%s};\n", library->descriptor, symbol,
                fields);
    }
    return symbol;
}

static void print_call(Printer *printer, const Node *call)
{
    const Library *library = call->op->library;
    const char *shapes = "";
    for (int i = 0; i < call->n_inputs; i++)
        shapes = format("%s%s %s", shapes, i ? "," : " of", shape_text(call->inputs[i]->type));
    line(&printer->body, "/* %s: %s%s */", in_comment(call->origin->name), call->op->name, shapes);

    int count = 0;
    const char **arguments = NEW(&printer->arena, const char *, call->n_inputs + 4);
    arguments[count++] = printer->frame;
    arguments[count++] = library->descriptor ? format("&%s", descriptor(printer->source, call))
                                             : format("%" PRId64, call->args.ints[0]);
    for (int i = 0; i < call->n_inputs; i++)
        arguments[count++] = pointer_to(printer, call->inputs[i], false);
    if (library->packed_floats && printer->source->program->target->packs_weights)
        arguments[count++] =
            call->cache ? format("frame->cache + %" PRId64, call->cache->offset) : "NULL";
    if (call->access.buffer)
        arguments[count++] = pointer_to(printer, call, true);
    call_line(&printer->body, call_function(printer->source->program->target, call), count,
              arguments, ";");
}

/* The model's nodes that a kernel works for. */
static const char *origins_text(const Kernel *kernel)
{
    const ModelNode *seen[MOST_NAMED];
    int count = 0;
    const char *text = "";
    for (int i = 0; i < kernel->n_nodes; i++) {
        const ModelNode *origin = kernel->nodes[i]->origin;
        bool known = false;
        for (int j = 0; j < count; j++)
            known |= strcmp(seen[j]->name, origin->name) == 0;
        if (known)
            continue;
        if (count == MOST_NAMED)
            return format("%s, ...", text);
        text = format("%s%s%s%s", text, count ? ", " : "", in_comment(origin->name),
                      *origin->op ? format(" (%s)", origin->op) : "");
        seen[count++] = origin;
    }
    return text;
}

static const char *kernel_function(Printer *printer, const Kernel *kernel, const KernelCode *code)
{
    StageSource *source = printer->source;
    const char *symbol = table_get(&source->shared, code->text);
    if (symbol)
        return symbol;
    const ModelNode *last = kernel->nodes[kernel->n_nodes - 1]->origin;
    symbol = new_global(source, format("%s.%s", last->name, phase_names[printer->routine->phase]));
    table_set(&source->shared, code->text, (void *)symbol);
    line(&source->kernels, "/* %s, over %s */", origins_text(kernel), shape_text(kernel->shape));
    fprintf(source->kernels.out, "%s\n%s%s\n", code->head, symbol, code->text);
    return symbol;
}

static void print_kernel_call(Printer *printer, const Step *step)
{
    const Backend *backend = backend_of(printer->source->program);
    Arena arena = {0};
    KernelCode code = print_kernel(backend, step, &arena);
    line(&printer->body, "/* %s */", origins_text(step->kernel));
    int count = 0;
    const char **arguments = NEW(&printer->arena, const char *, code.n_parameters + 1);
    if (code.takes_frame)
        arguments[count++] = backend->frame_argument;
    for (int i = 0; i < code.n_parameters; i++)
        arguments[count++] =
            pointer_to(printer, code.parameters[i].node, code.parameters[i].written);
    backend->print_launch(&printer->body, step->kernel, printer->frame,
                          kernel_function(printer, step->kernel, &code), count, arguments);
    arena_free(&arena);
}

/* Says which frame the step takes, after any wait for earlier steps that ran aside. */
static void print_order(Printer *printer, const Step *step)
{
    int index = (int)(step - printer->routine->steps);
    if (printer->awaited[index])
        line(&printer->body, "rt_await_aside(frame, %d);", printer->awaited[index]);
    printer->frame = "frame";
    if (!step->awaited_by)
        return;
    if (!printer->aside)
        line(&printer->head, "const RtFrame *%s;", printer->aside = new_local(printer, "aside"));
    line(&printer->body, "%s = rt_aside(frame);", printer->frame = printer->aside);
    printer->awaited[step->awaited_by] = ++printer->n_aside;
}

void print_routine(StageSource *source, const Task *task, const Routine *routine, Text *text)
{
    Printer printer = {source, task, routine, .arena = {0}};
    printer.scope.arena = printer.declared.arena = printer.born.arena = &printer.arena;
    printer.awaited = NEW(&printer.arena, int, routine->n_steps + 1);
    bool checks = source->program->model->settings.exposes;
    text_open(&printer.head);
    text_open(&printer.body);
    printer.head.depth = printer.body.depth = 1;
    for (const Step *step = routine->steps; step < routine->steps + routine->n_steps; step++) {
        printer.origin = (step->call ? step->call : step->kernel->nodes[0])->origin;
        print_order(&printer, step);
        if (checks)
            print_checks_before(&printer, step);
        if (step->kernel)
            print_kernel_call(&printer, step);
        else if (step->call->op->library->function) /* a dump has none */
            print_call(&printer, step->call);
        if (checks)
            print_checks_after(&printer, step);
        if (is_marked(task, routine))
            line(&printer.body, "rt_mark(frame, %d);", source->n_marks++);
    }
    arena_swap(permanent, &printer.arena); /* so that these copies go with the printer */
    const char *head = text_close(&printer.head), *body = text_close(&printer.body);
    arena_swap(permanent, &printer.arena);
    fprintf(text->out, "static void %s(const RtFrame *frame)\n{\n%s%s%s}\n\n",
            routine_symbol(task, routine->phase, is_second(&printer)), head, *head ? "\n" : "",
            *body ? body : "    (void)frame;\n");
    arena_free(&printer.arena);
}
