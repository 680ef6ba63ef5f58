/* The statements of a kernel, which all targets share. */
#include "codegen/kernel.h"

#include <ctype.h>
#include <inttypes.h>

/* ---- Memory ---- */

static bool is_literal(const Node *node)
{
    return node->access.buffer->home == IN_CONSTANT && type_count(node->access.buffer->type) == 1;
}

/* Weights may be read from one version and written to another, so they take two pointers. */
static int find_parameter(KernelPrinter *printer, const Node *node, bool writes)
{
    KernelCode *code = &printer->code;
    for (int i = 0; i < code->n_parameters; i++) {
        Parameter *parameter = &code->parameters[i];
        Access access = parameter->node->access;
        if (access.buffer == node->access.buffer && access.offset == node->access.offset &&
            (access.buffer->home != IN_VALUES || parameter->written == writes)) {
            parameter->written |= writes;
            return i;
        }
    }
    PUSH(permanent, code->parameters, code->n_parameters, (Parameter){node, writes});
    return code->n_parameters - 1;
}

static const char *add_term(const char *sum, const char *index, int64_t stride)
{
    if (stride == 0 || !index)
        return sum;
    return format("%s%s%s%s", sum, *sum ? " + " : "", index,
                  stride == 1 ? "" : format(" * %" PRId64, stride));
}

const char *pointer_of(KernelPrinter *printer, const Node *node, bool writes)
{
    return format("p%d", find_parameter(printer, node, writes));
}

const char *position_of(const KernelPrinter *printer, const Node *node)
{
    const Kernel *kernel = printer->kernel;
    Strides strides = strides_broadcast(node->type, node->access.strides);
    bool has_start = node->access.buffer->home == IN_INDEX && node->access.offset;
    const char *sum = has_start ? format("%" PRId64, node->access.offset) : "";
    for (int i = 0; i < count_loops(kernel); i++)
        sum = add_term(sum, printer->indices[i], strides.of[kernel->loops[i].axis]);
    return *sum ? sum : "0";
}

const char *staging_key(KernelPrinter *printer, const Node *node, bool writes)
{
    return format("%c%s[%s]", writes ? 'w' : 'r', pointer_of(printer, node, writes),
                  position_of(printer, node));
}

static const char *element_of(KernelPrinter *printer, const Node *node, bool writes)
{
    if (node->access.buffer->home == IN_INDEX)
        return position_of(printer, node);
    const char *key = staging_key(printer, node, writes),
               *staged = table_get(&printer->staged, key);
    return staged ? staged : key + 1;
}

/* ---- Values ---- */

const char *variable_of(KernelPrinter *printer, const Node *node)
{
    const char **name = symbol_of(&printer->names, node);
    if (*name)
        return *name;
    char *text =
        format("%s%d", node->kernel == printer->kernel ? node->op->name : "x", printer->n_names++);
    for (char *c = text; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return *name = text;
}

static bool is_row_value(const KernelPrinter *printer, const Node *node)
{
    return node->kernel == printer->kernel && !is_swept(printer->kernel, node);
}

const char *lane_array(const Kernel *kernel)
{
    return kernel->lanes ? format("[%" PRId64 "]", kernel->lanes) : "";
}

const char *in_lane(const Kernel *kernel, const char *name)
{
    return kernel->lanes ? format("%s[lane]", name) : name;
}

static const char *value_of(KernelPrinter *printer, const Node *node)
{
    if (is_literal(node)) {
        const char *literal = c_scalar(node->type.element, node->access.buffer->values[0]);
        return *literal == '-' ? format("(%s)", literal) : literal;
    }
    const char *name = variable_of(printer, node);
    return is_row_value(printer, node) ? in_lane(printer->kernel, name) : name;
}

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static const char *apply(const Op *op, Element operands, const char *const *values)
{
    const char *formula = is_real(operands) ? op->formula->real_text : op->formula->whole_text;
    Text text;
    text_open(&text);
    for (const char *c = formula; *c; c++) {
        if (*c >= 'a' && *c <= 'c' && !is_word(c[1]) && (c == formula || !is_word(c[-1])))
            fputs(values[*c - 'a'], text.out);
        else
            fputc(*c, text.out);
    }
    return text_close(&text);
}

static const char *map_value(KernelPrinter *printer, const Node *node)
{
    const char *values[3] = {"", "", ""};
    for (int i = 0; i < node->n_inputs; i++)
        values[i] = value_of(printer, node->inputs[i]);
    printer->code.takes_frame |= node->n_inputs == 0;
    return apply(node->op, node->n_inputs ? node->inputs[node->n_inputs - 1]->type.element : F32,
                 values);
}

const char *combined(const Node *reduce, const char *a, const char *b)
{
    return apply(reduce->op->reduction->combine, reduce->type.element, (const char *[]){a, b, ""});
}

bool is_reduce(const Node *node)
{
    return node->op->kind == OP_REDUCE;
}

const char *working_type(const Node *node)
{
    return elements[node->type.element].working;
}

/* All loads come before all stores, so that a result may take an operand's place. */
void print_block(KernelPrinter *printer, const Block *block, int sweep)
{
    Text *text = &printer->text;
    for (int i = 0; i < block->n_loads; i++) {
        const Node *node = block->loads[i];
        if (is_literal(node))
            continue;
        const char *name = variable_of(printer, node);
        const char *element = element_of(printer, node, false);
        line(text, "%s %s = %s;", working_type(node), name,
             node->type.element == BF16 ? format("rt_from_bf16(%s)", element) : element);
    }
    for (int i = 0; i < block->n_nodes; i++) {
        const Node *node = block->nodes[i];
        if (node->op->kind == OP_REDUCE && node->sweep > sweep) {
            const char *term = value_of(printer, node->inputs[0]);
            const char *total = value_of(printer, node);
            line(text, "%s = %s;", total, combined(node, total, term));
        } else if (node->op->kind == OP_MAP) {
            const char *value = map_value(printer, node);
            line(text, "%s%s = %s;",
                 is_row_value(printer, node) ? "" : format("%s ", working_type(node)),
                 value_of(printer, node), value);
        }
    }
    for (int i = 0; i < block->n_nodes; i++) {
        const Node *node = block->nodes[i];
        if (!is_written(node) || node->sweep != sweep)
            continue;
        const char *value = value_of(printer, node->op->kind == OP_STORE ? node->inputs[0] : node);
        if (node->type.element == BF16)
            value = format("rt_to_bf16(%s)", value);
        if (printer->store_guard)
            line(text, "if (%s)", printer->store_guard);
        line(text, "%s%s %s %s;", printer->store_guard ? "    " : "",
             element_of(printer, node, true), node->adds ? "+=" : "=", value);
    }
}

void close_to(Text *text, int depth)
{
    while (text->depth > depth)
        line(text, "}");
}

void declare_totals(KernelPrinter *printer, const Block *block)
{
    for (int i = 0; i < block->n_nodes; i++) {
        const Node *node = block->nodes[i];
        if (!is_reduce(node))
            continue;
        const char *name = variable_of(printer, node);
        const char *start =
            c_scalar(node->type.element, reduction_start(node->op->reduction, node->type.element));
        if (!printer->kernel->lanes) {
            line(&printer->text, "%s %s = %s;", working_type(node), name, start);
            continue;
        }
        line(&printer->text, "%s %s%s;", working_type(node), name, lane_array(printer->kernel));
        line(&printer->text, "for (int lane = 0; lane < %" PRId64 "; lane++)",
             printer->kernel->lanes);
        line(&printer->text, "    %s[lane] = %s;", name, start);
    }
}

void declare_row_values(KernelPrinter *printer, const Block *between)
{
    for (int i = 0; i < between->n_nodes; i++)
        if (between->nodes[i]->op->kind == OP_MAP)
            line(&printer->text, "%s %s%s;", working_type(between->nodes[i]),
                 variable_of(printer, between->nodes[i]), lane_array(printer->kernel));
}

static void declare_parameters(KernelPrinter *printer, const Backend *backend)
{
    const KernelCode *code = &printer->code;
    if (code->takes_frame)
        PUSH(permanent, printer->declarations, printer->n_declarations, backend->frame_parameter);
    for (int i = 0; i < code->n_parameters; i++) {
        const Node *node = code->parameters[i].node;
        bool may_alias = node->access.buffer->home == IN_VALUES && node->phase > PHASE_WEIGHTS;
        PUSH(permanent, printer->declarations, printer->n_declarations,
             format("%s%s *%sp%d", code->parameters[i].written ? "" : "const ",
                    elements[node->type.element].stored, may_alias ? "" : backend->unaliased, i));
    }
}

KernelCode print_kernel(const Backend *backend, const Step *step, Arena *arena)
{
    arena_swap(permanent, arena); /* most kernels turn out to be repeats, so keep none of this */
    KernelPrinter printer = {.step = step, .kernel = step->kernel, .code.head = "RT_KERNEL"};
    printer.names.arena = printer.staged.arena = permanent;
    text_open(&printer.text);
    line(&printer.text, "{");
    backend->print_loops(&printer);
    close_to(&printer.text, 0);
    declare_parameters(&printer, backend);

    Text whole;
    text_open(&whole);
    call_line(&whole, "", printer.n_declarations, printer.declarations, "");
    fputs(text_close(&printer.text), whole.out);
    printer.code.text = text_close(&whole);
    arena_swap(permanent, arena);
    return printer.code;
}
