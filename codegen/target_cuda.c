/* CUDA: a kernel's loops become a grid of threads, as its Team says. A thread moves a vector at a
 * time wherever an operand's alignment allows. */
#include <inttypes.h>

#include "codegen/kernel.h"

static bool has_totals(const Block *sweep)
{
    for (int i = 0; i < sweep->n_nodes; i++)
        if (is_reduce(sweep->nodes[i]))
            return true;
    return false;
}

/* With parts, a launch finishes the totals of the launch before it. */
static int count_launches(const Kernel *kernel)
{
    return kernel->parts > 1 ? kernel->n_sweeps + has_totals(&kernel->sweeps[kernel->n_sweeps - 1])
                             : 1;
}

static const char *index_type(const Step *step)
{
    int64_t largest = type_count(step->kernel->shape);
    for (int i = 0; i < step->n_touches; i++)
        largest = MAX(largest, type_count(step->touches[i].node->access.buffer->type));
    return largest < INT32_MAX / 2 ? "int" : "int64_t";
}

/* ---- Indices ---- */

static const char *index_name(const Kernel *kernel, int loop)
{
    return format("%c%d",
                  loop >= kernel->n_outer && loop < kernel->n_outer + kernel->n_reduced ? 'r' : 'i',
                  loop);
}

/* The elements of the innermost loop's last vector if it is not whole, and otherwise 0. */
static int64_t ragged_lanes(const Kernel *kernel)
{
    int last = count_loops(kernel) - 1;
    return last < 0 ? 0 : kernel->loops[last].extent % kernel->team.vector;
}

static bool is_walked(const KernelPrinter *printer, int loop, const Block *block)
{
    const Step *step = printer->step;
    for (const Touch *touch = step->touches; touch < step->touches + step->n_touches; touch++) {
        Strides strides = strides_broadcast(touch->node->type, touch->node->access.strides);
        if ((!block || touch->block == block) && strides.of[step->kernel->loops[loop].axis])
            return true;
    }
    return false;
}

/* Splits `flat` among the loops of a row if a sweep is given, and otherwise among the rest. */
static void declare_indices(KernelPrinter *printer, const char *flat, const Block *sweep)
{
    const Kernel *kernel = printer->kernel;
    int last = count_loops(kernel) - 1;
    int64_t inner = 1, all = sweep ? kernel->team.turns : kernel->team.cells;
    for (int loop = last; loop >= 0; loop--) {
        if ((*index_name(kernel, loop) == 'r') != (sweep != NULL))
            continue;
        int vector = loop == last ? kernel->team.vector : 1;
        int64_t extent = divide_up(kernel->loops[loop].extent, vector);
        if (is_walked(printer, loop, sweep) || (loop == last && ragged_lanes(kernel)))
            line(&printer->text, "const %s %s = %s%s%s%s;", index_type(printer->step),
                 index_name(kernel, loop), flat, inner > 1 ? format(" / %" PRId64, inner) : "",
                 inner * extent < all ? format(" %% %" PRId64, extent)
                 : extent == 1        ? " * 0"
                                      : "",
                 vector > 1 ? format(" * %d", vector) : "");
        inner *= extent;
    }
}

static void name_indices(KernelPrinter *printer, bool in_vector)
{
    const Kernel *kernel = printer->kernel;
    int last = count_loops(kernel) - 1;
    for (int loop = 0; loop <= last; loop++)
        printer->indices[loop] = loop == last && in_vector
                                     ? format("(%s + lane)", index_name(kernel, loop))
                                     : index_name(kernel, loop);
}

/* ---- Sweeps ---- */

static void open_vector(KernelPrinter *printer, int64_t width)
{
    line(&printer->text, "#pragma unroll");
    line(&printer->text, "for (int lane = 0; lane < %" PRId64 "; lane++) {", width);
}

static void print_vector(KernelPrinter *printer, int sweep)
{
    const Kernel *kernel = printer->kernel;
    const Step *step = printer->step;
    int vector = kernel->team.vector, n_stores = 0;
    const char **stores = NEW(permanent, const char *, step->n_touches);
    for (const Touch *touch = step->touches; touch < step->touches + step->n_touches; touch++) {
        const Node *node = touch->node;
        if (touch->block != &kernel->sweeps[sweep] || vector == 1 ||
            !is_in_vectors(kernel, node, vector))
            continue;
        name_indices(printer, true);
        const char *key = staging_key(printer, node, touch->writes);
        if (table_get(&printer->staged, key))
            continue;
        name_indices(printer, false);
        const char *name = format("%s%d", touch->writes ? "out" : "in", printer->n_names++);
        const char *address =
            format("%s + %s", pointer_of(printer, node, touch->writes), position_of(printer, node));
        table_set(&printer->staged, key, format("%s.at[lane]", name));
        if (touch->writes && !node->adds)
            line(&printer->text, "RtVector<%s, %d> %s;", elements[node->type.element].stored,
                 vector, name);
        else
            line(&printer->text, "auto %s = rt_load<%d>(%s);", name, vector, address);
        if (touch->writes)
            stores[n_stores++] = format("rt_store(%s, %s);", address, name);
    }
    name_indices(printer, true);
    open_vector(printer, vector);
    print_block(printer, &kernel->sweeps[sweep], sweep);
    line(&printer->text, "}");
    for (int i = 0; i < n_stores; i++)
        line(&printer->text, "%s", stores[i]);
    printer->staged = (Table){.arena = permanent};
}

static void print_turn(KernelPrinter *printer, int sweep)
{
    const Kernel *kernel = printer->kernel;
    int64_t ragged = ragged_lanes(kernel);
    if (!ragged) {
        print_vector(printer, sweep);
        return;
    }
    int last = count_loops(kernel) - 1, depth = printer->text.depth;
    line(&printer->text, "if (%s < %" PRId64 ") {", index_name(kernel, last),
         kernel->loops[last].extent - ragged);
    print_vector(printer, sweep);
    line(&printer->text, "} else {");
    open_vector(printer, ragged);
    print_block(printer, &kernel->sweeps[sweep], sweep);
    close_to(&printer->text, depth);
}

static void open_lanes(KernelPrinter *printer)
{
    const Kernel *kernel = printer->kernel;
    if (!kernel->lanes) {
        line(&printer->text, "{");
        return;
    }
    open_vector(printer, kernel->lanes);
    int last = count_loops(kernel) - 1;
    if (ragged_lanes(kernel)) {
        line(&printer->text, "if (%s + lane >= %" PRId64 ")", index_name(kernel, last),
             kernel->loops[last].extent);
        line(&printer->text, "    break;");
    }
}

/* The argument that says where a total's parts are kept, if the kernel has any. */
static const char *partials_of(const Kernel *kernel, const Node *reduce)
{
    int64_t slots = kernel->parts * kernel->team.cells * MAX(kernel->lanes, 1), offset = 0;
    for (Node **node = kernel->nodes; *node != reduce; node++)
        offset += is_reduce(*node) ? slots : 0;
    return kernel->parts > 1 ? format("partials + %" PRId64 ", ", offset) : "";
}

/* Calls a method of RtThread on each total of a sweep. */
static void print_totals(KernelPrinter *printer, const Block *sweep, const char *method)
{
    const Kernel *kernel = printer->kernel;
    for (int i = 0; i < sweep->n_nodes; i++) {
        const Node *node = sweep->nodes[i];
        if (!is_reduce(node))
            continue;
        const char *type = working_type(node);
        line(&printer->text, "thread.%s<%" PRId64 ">(%s%s%s, [](%s a, %s b) { return %s; });",
             method, MAX(kernel->lanes, 1), partials_of(kernel, node), kernel->lanes ? "" : "&",
             variable_of(printer, node), type, type, combined(node, "a", "b"));
    }
}

/* Sweeps take turns to run backwards, so that each starts on what is still in the cache. */
static void print_sweep(KernelPrinter *printer, int sweep)
{
    const Kernel *kernel = printer->kernel;
    const char *index = index_type(printer->step);
    Text *text = &printer->text;
    int depth = text->depth;
    line(text, "if (thread.works) {");
    if (kernel->axes) {
        line(text, "const %s rounds = thread.rounds(%" PRId64 ");", index, kernel->team.turns);
        line(text, "#pragma unroll 4");
        line(text, "for (%s round = 0; round < rounds; round++) {", index);
        line(text, "[[maybe_unused]] const %s turn = thread.turn(%s);", index,
             sweep % 2 ? "round" : "rounds - 1 - round");
        declare_indices(printer, "turn", &kernel->sweeps[sweep]);
    }
    print_turn(printer, sweep);
    close_to(text, depth);
}

/* Every thread works out its row's values for itself, and one stores them. */
static void print_between(KernelPrinter *printer, int sweep)
{
    const Block *block = &printer->kernel->between[sweep];
    if (!block->n_nodes)
        return;
    declare_row_values(printer, block);
    printer->store_guard = printer->kernel->parts > 1
                               ? format("thread.leads && thread.part == 0 && launch == %d", sweep)
                               : "thread.leads";
    name_indices(printer, printer->kernel->lanes > 0);
    open_lanes(printer);
    print_block(printer, block, sweep);
    line(&printer->text, "}");
    printer->store_guard = NULL;
}

static void print_loops(KernelPrinter *printer)
{
    const Kernel *kernel = printer->kernel;
    const Team *team = &kernel->team;
    Text *text = &printer->text;

    if (kernel->parts > 1) {
        PUSH(permanent, printer->declarations, printer->n_declarations, "int launch");
        PUSH(permanent, printer->declarations, printer->n_declarations, "int64_t *partials");
    }
    printer->code.head = format("RT_KERNEL(%d)", team->threads);
    line(text, "const RtThread<%s, %" PRId64 ", %d, %d, %d, %" PRId64 "> thread;",
         index_type(printer->step), team->cells, team->threads, team->across, team->down,
         kernel->parts);
    if (count_launches(kernel) > kernel->n_sweeps) {
        line(text, "if (launch == %d && thread.part > 0)", kernel->n_sweeps);
        line(text, "    return;");
    }
    declare_indices(printer, "thread.cell", NULL);
    print_between(printer, 0);
    for (int sweep = 0; sweep < kernel->n_sweeps; sweep++) {
        const Block *block = &kernel->sweeps[sweep];
        bool own_launch = kernel->parts > 1 && has_totals(block);
        declare_totals(printer, block);
        if (own_launch)
            line(text, "if (launch == %d) {", sweep);
        print_sweep(printer, sweep);
        if (own_launch) {
            print_totals(printer, block, "keep_part");
            line(text, "return;");
            line(text, "}");
        }
        print_totals(printer, block, own_launch ? "combine_parts" : "combine");
        print_between(printer, sweep + 1);
    }
}

static void print_launch(Text *text, const Kernel *kernel, const char *frame, const char *function,
                         int count, const char *const *arguments)
{
    const Team *team = &kernel->team;
    const char **all = NEW(permanent, const char *, count + 6);
    int length = 0;
    all[length++] = frame;
    all[length++] = function;
    all[length++] =
        format("%" PRId64, divide_up(team->cells * team->down, team->threads) * kernel->parts);
    all[length++] = format("%d", team->threads);
    if (kernel->parts > 1) {
        all[length++] = "launch";
        all[length++] =
            format("(int64_t *)(frame->scratch + %" PRId64 ")", kernel->partials->offset);
        line(text, "for (int launch = 0; launch < %d; launch++)", count_launches(kernel));
    }
    for (int i = 0; i < count; i++)
        all[length++] = arguments[i];
    text->depth += kernel->parts > 1;
    call_line(text, "rt_launch_kernel", length, all, ";");
    text->depth -= kernel->parts > 1;
}

static const char *constant_on_device(const char *symbol)
{
    return format("rt_constant<%s>(frame)", symbol);
}

const Backend cuda_backend = {
    .extension = "cu",
    .includes = "#include \"pipecc_cuda_kernel.h\"\n",
    .cmake_function = "pipecc_add_cuda_stages",
    .frame_parameter = "const RtScalars *frame",
    .frame_argument = "frame->scalars",
    .unaliased = "__restrict__ ",
    .constant = constant_on_device,
    .print_loops = print_loops,
    .print_launch = print_launch,
};
