/* CPUs: loops that a C compiler vectorises, and OpenMP's threads for the large ones. */
#include <inttypes.h>

#include "codegen/kernel.h"

/* In elements. */
enum { SHORTEST_FETCH = 16, FETCH_AHEAD = 1024, WORTH_FETCHING = 1 << 14, STILL_CACHED = 1 << 17 };

static int64_t lane_extent(const Kernel *kernel)
{
    return kernel->lanes ? kernel->loops[kernel->n_outer + kernel->n_reduced].extent : 0;
}

static bool has_short_block(const Kernel *kernel)
{
    return kernel->lanes && lane_extent(kernel) % kernel->lanes;
}

static void open_lanes(KernelPrinter *printer)
{
    if (!printer->kernel->lanes) {
        line(&printer->text, "{");
        return;
    }
    line(&printer->text, "#pragma omp simd");
    line(&printer->text, "for (int64_t lane = 0; lane < %s; lane++) {",
         has_short_block(printer->kernel) ? "lanes" : format("%" PRId64, printer->kernel->lanes));
}

static bool is_touched_before(const Step *step, const Touch *touch, int since)
{
    for (const Touch *other = step->touches; other < touch; other++)
        if (other->sweep >= since && other->node->access.buffer == touch->node->access.buffer &&
            other->node->access.offset == touch->node->access.offset)
            return true;
    return false;
}

/* Weights and their state lie in long runs, which need no help. */
static bool is_seldom_cached(const Node *node)
{
    const Buffer *buffer = node->access.buffer;
    bool passing = buffer->home == IN_TEMPORARY || buffer->home == IN_RECEIVED;
    int64_t count = type_count(node->type);
    return passing && (buffer->stashed ? count >= WORTH_FETCHING : count > 2 * STILL_CACHED);
}

/* Ahead of the innermost loop, fetches what a later run of it will read and write. A processor's
 * own prefetching stops at the end of a page, and never learns short runs. */
static void print_fetches(KernelPrinter *printer, int sweep)
{
    const Kernel *kernel = printer->kernel;
    int last = kernel->n_outer + kernel->n_reduced - !kernel->lanes;
    int64_t run = kernel->lanes ? kernel->lanes : kernel->loops[last].extent, swept = run;
    bool blocked = kernel->lanes < lane_extent(kernel), by_blocks = blocked && !kernel->n_reduced;
    if (run < SHORTEST_FETCH || run > FETCH_AHEAD || (!last && !by_blocks))
        return;
    for (int i = kernel->n_outer; i < last; i++)
        swept *= kernel->loops[i].extent;
    const char *index = printer->indices[last];
    printer->indices[last] = blocked ? "block" : NULL;
    const Step *step = printer->step;
    for (const Touch *touch = step->touches; touch < step->touches + step->n_touches; touch++) {
        const Node *node = touch->node;
        Strides strides = strides_broadcast(node->type, node->access.strides);
        int64_t stride = by_blocks ? run : strides.of[kernel->loops[last - 1].axis];
        if (touch->block == &kernel->sweeps[sweep] && is_seldom_cached(node) && stride != 0 &&
            strides.of[kernel->loops[last].axis] == 1 &&
            !is_touched_before(step, touch, swept < STILL_CACHED ? 0 : sweep))
            line(&printer->text, "RT_FETCH(%s + %s + %" PRId64 ", %" PRId64 ");",
                 pointer_of(printer, node, touch->writes), position_of(printer, node),
                 stride * divide_up(FETCH_AHEAD, run), run);
    }
    printer->indices[last] = index;
}

static void print_row_loops(KernelPrinter *printer, int sweep)
{
    const Kernel *kernel = printer->kernel;
    const Block *block = &kernel->sweeps[sweep];
    Text *text = &printer->text;
    int depth = text->depth, end = kernel->n_outer + kernel->n_reduced;
    const char *clauses = "";
    for (int i = 0; i < block->n_nodes; i++)
        if (is_reduce(block->nodes[i]))
            clauses =
                format("%s reduction(%s : %s)", clauses, block->nodes[i]->op->reduction->clause,
                       variable_of(printer, block->nodes[i]));
    for (int i = kernel->n_outer; i < end; i++) {
        int64_t extent = kernel->loops[i].extent;
        const char *first = "0", *last = format("%" PRId64, extent);
        if (i == kernel->n_outer && kernel->parts > 1) {
            first = format("part * %" PRId64 " / %" PRId64, extent, kernel->parts);
            last = format("(part + 1) * %" PRId64 " / %" PRId64, extent, kernel->parts);
        }
        if (i == end - 1 && !kernel->lanes) {
            print_fetches(printer, sweep);
            line(text, "#pragma omp simd%s", clauses);
        }
        line(text, "for (int64_t r%d = %s; r%d < %s; r%d++) {", i, first, i, last, i);
    }
    if (kernel->lanes) {
        print_fetches(printer, sweep);
        open_lanes(printer);
    }
    print_block(printer, block, sweep);
    close_to(text, depth);
}

/* Each part has totals of its own, which are then combined in order. */
static void print_parts(KernelPrinter *printer, int sweep)
{
    const Kernel *kernel = printer->kernel;
    const Block *block = &kernel->sweeps[sweep];
    Text *text = &printer->text;
    const char *parts = format("for (int64_t part = 0; part < %" PRId64 "; part++)", kernel->parts);
    int depth = text->depth, n_totals = 0;
    const Node **totals = NEW(permanent, const Node *, block->n_nodes);
    for (int i = 0; i < block->n_nodes; i++)
        if (is_reduce(block->nodes[i]))
            totals[n_totals++] = block->nodes[i];

    for (int i = 0; i < n_totals; i++)
        line(text, "%s %s_parts[%" PRId64 "]%s;", working_type(totals[i]),
             variable_of(printer, totals[i]), kernel->parts, lane_array(kernel));
    if (kernel->threading == THREADS_PARTS)
        line(text, "#pragma omp parallel for");
    line(text, "%s {", parts);
    declare_totals(printer, block);
    print_row_loops(printer, sweep);
    for (int i = 0; i < n_totals; i++) {
        const char *name = variable_of(printer, totals[i]);
        line(text, "memcpy(&%s_parts[part], &%s, sizeof %s);", name, name, name);
    }
    close_to(text, depth);
    if (!n_totals)
        return;
    declare_totals(printer, block);
    line(text, "%s {", parts);
    if (kernel->lanes)
        open_lanes(printer);
    for (int i = 0; i < n_totals; i++) {
        const char *name = variable_of(printer, totals[i]), *total = in_lane(kernel, name);
        line(text, "%s = %s;", total,
             combined(totals[i], total, in_lane(kernel, format("%s_parts[part]", name))));
    }
    close_to(text, depth);
}

static void print_between(KernelPrinter *printer, int sweep)
{
    const Block *block = &printer->kernel->between[sweep];
    declare_row_values(printer, block);
    if (!block->n_nodes)
        return;
    open_lanes(printer);
    print_block(printer, block, sweep);
    line(&printer->text, "}");
}

static void open_outer_loops(KernelPrinter *printer)
{
    const Kernel *kernel = printer->kernel;
    Text *text = &printer->text;
    int64_t extent = lane_extent(kernel);
    bool blocked = kernel->lanes < extent;
    int loops = kernel->n_outer + blocked, lane = kernel->n_outer + kernel->n_reduced;
    for (int i = 0; i < lane; i++)
        printer->indices[i] = format("%c%d", i < kernel->n_outer ? 'i' : 'r', i);
    if (kernel->lanes)
        printer->indices[lane] = blocked ? "(block + lane)" : "lane";
    if (kernel->threading == THREADS_OUTER)
        line(text, "#pragma omp parallel for%s", loops > 1 ? format(" collapse(%d)", loops) : "");
    for (int i = 0; i < kernel->n_outer; i++)
        line(text, "for (int64_t i%d = 0; i%d < %" PRId64 "; i%d++) {", i, i,
             kernel->loops[i].extent, i);
    if (!blocked)
        return;
    line(text, "for (int64_t block = 0; block < %" PRId64 "; block += %" PRId64 ") {", extent,
         kernel->lanes);
    if (has_short_block(kernel))
        line(text, "int64_t lanes = block < %" PRId64 " ? %" PRId64 " : %" PRId64 ";",
             extent - kernel->lanes, kernel->lanes, extent % kernel->lanes);
}

static void print_loops(KernelPrinter *printer)
{
    const Kernel *kernel = printer->kernel;
    open_outer_loops(printer);
    print_between(printer, 0);
    for (int sweep = 0; sweep < kernel->n_sweeps; sweep++) {
        if (kernel->parts > 1) {
            print_parts(printer, sweep);
        } else {
            declare_totals(printer, &kernel->sweeps[sweep]);
            print_row_loops(printer, sweep);
        }
        print_between(printer, sweep + 1);
    }
}

static void print_launch(Text *text, const Kernel *kernel, const char *frame, const char *function,
                         int count, const char *const *arguments)
{
    call_line(text, function, count, arguments, ";");
}

static const char *constant_itself(const char *symbol)
{
    return symbol;
}

const Backend cpu_backend = {
    .extension = "c",
    .includes = "#include \"pipecc_cpu.h\"\n#include \"pipecc_kernel.h\"\n",
    .cmake_function = "pipecc_add_stages",
    .frame_parameter = "const RtFrame *frame",
    .frame_argument = "frame",
    .unaliased = "restrict ",
    .constant = constant_itself,
    .print_loops = print_loops,
    .print_launch = print_launch,
};
