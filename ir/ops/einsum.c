/* Einsum, as matrix products taken from left to right. An axis of size 1 is dropped at the start,
 * which is all that broadcasting needs. */
#include <ctype.h>
#include <string.h>

#include "ir/ops/ops.h"

enum { N_LABELS = 128 };

/* The axes that "..." stands for are labelled from '0', counting from the last. */
typedef struct {
    Node *node;
    char labels[MAX_RANK + 1];
} Term;

[[noreturn]] static void fail_equation(Builder *b)
{
    ir_fail(b, "attribute 'equation' does not fit the inputs");
}

static void read_labels(Builder *b, const char *text, int unnamed, char *labels)
{
    for (int count = 0; *text;) {
        bool dots = strncmp(text, "...", 3) == 0;
        if (unnamed < 0 || count + (dots ? unnamed : 1) > MAX_RANK ||
            (!dots && !isalpha((unsigned char)*text)))
            fail_equation(b);
        for (; dots && unnamed > 0; unnamed--)
            labels[count++] = (char)('0' + unnamed - 1);
        if (!dots)
            labels[count++] = *text;
        text += dots ? 3 : 1;
    }
}

static void drop_axis(Builder *b, Term *term, int axis)
{
    term->node = ir_squeeze(b, ir_sum(b, term->node, AXIS(axis)), AXIS(axis));
    memmove(term->labels + axis, term->labels + axis + 1, (size_t)(MAX_RANK - axis));
}

/* Takes diagonals, and sums over what is in neither list. */
static void tidy(Builder *b, Term *term, const char *kept, const char *also_kept)
{
    for (int axis = (int)strlen(term->labels) - 1; axis >= 0; axis--) {
        char label = term->labels[axis];
        int first = (int)(strchr(term->labels, label) - term->labels);
        Type type = term->node->type;
        if (first < axis) {
            Node *row = ir_iota(b, type, first);
            term->node =
                ir_mask(b, ir_binary(b, &op_equal, row, ir_iota(b, type, axis)), term->node);
        }
        if (first < axis || type.dims[axis] == 1 ||
            (!strchr(kept, label) && !strchr(also_kept, label)))
            drop_axis(b, term, axis);
    }
}

/* Those of `labels` that are, or are not, among `others`. */
static const char *select_labels(const char *labels, const char *others, bool among)
{
    char *selected = format("%s", labels), *end = selected;
    for (; *labels; labels++)
        if ((strchr(others, *labels) != NULL) == among)
            *end++ = *labels;
    *end = '\0';
    return selected;
}

static Type shape_of(const char *labels, const int64_t *sizes)
{
    Type shape = {.rank = (int)strlen(labels)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = sizes[(int)labels[axis]];
    return shape;
}

static Node *in_order(Builder *b, Term term, const char *labels)
{
    int64_t order[MAX_RANK] = {0};
    for (int axis = 0; labels[axis]; axis++)
        order[axis] = strchr(term.labels, labels[axis]) - term.labels;
    return ir_transpose(b, term.node, order);
}

static Node *as_matrices(Builder *b, Term term, const char *batch, const char *rows,
                         const char *columns, const int64_t *sizes)
{
    Type shape = shape_of(batch, sizes);
    shape.dims[shape.rank++] = type_count(shape_of(rows, sizes));
    shape.dims[shape.rank++] = type_count(shape_of(columns, sizes));
    return ir_reshape(b, in_order(b, term, format("%s%s%s", batch, rows, columns)), shape);
}

static Term multiply(Builder *b, Term x, Term y, const char *kept, const int64_t *sizes)
{
    const char *both = select_labels(x.labels, y.labels, true);
    const char *batch = select_labels(both, kept, true), *inner = select_labels(both, kept, false);
    const char *rows = select_labels(x.labels, both, false),
               *columns = select_labels(y.labels, both, false);
    const char *labels = format("%s%s%s", batch, rows, columns);
    if (strlen(labels) > MAX_RANK || strlen(batch) + 2 > MAX_RANK)
        ir_fail(b, "a product would have more than %d axes", MAX_RANK);
    Node *left = as_matrices(b, x, batch, rows, inner, sizes);
    Node *right = as_matrices(b, y, batch, inner, columns, sizes);
    Term product = {.node = ir_reshape(b, (*inner ? ir_matmul : ir_mul)(b, left, right),
                                       shape_of(labels, sizes))};
    snprintf(product.labels, sizeof product.labels, "%s", labels);
    return product;
}

/* With no arrow, the result has the unnamed axes and then, in order, the labels that occur once. */
static const char *implied_result(const char *all)
{
    const char *result = "...";
    for (int label = 'A'; label <= 'z'; label++)
        if (strchr(all, label) && strchr(all, label) == strrchr(all, label))
            result = format("%s%c", result, label);
    return result;
}

static Term read_term(Builder *b, const char *text, Node *node, int64_t *sizes)
{
    Term term = {.node = node};
    if (!text)
        fail_equation(b);
    read_labels(b, text, strstr(text, "...") ? node->type.rank - (int)strlen(text) + 3 : 0,
                term.labels);
    if ((int)strlen(term.labels) != node->type.rank)
        fail_equation(b);
    for (int axis = 0; axis < node->type.rank; axis++) {
        int64_t *size = &sizes[(int)term.labels[axis]], own = node->type.dims[axis];
        if (own == 0 || (*size > 1 && own != 1 && own != *size))
            fail_equation(b);
        *size = MAX(*size, own);
    }
    return term;
}

static void einsum_build(Builder *b, Call *call)
{
    char *rest = (char *)select_labels(call_text(b, call, "equation", NULL), " ", false);
    char *arrow = strstr(rest, "->");
    if (arrow)
        *arrow = '\0';
    const char *result_text = arrow ? arrow + 2 : implied_result(rest);
    int count = call->node->n_inputs, unnamed = 0;
    int64_t sizes[N_LABELS] = {0};
    Term *terms = NEW(&b->graph->arena, Term, count), result = {0};
    for (int i = 0; i < count; i++)
        terms[i] = read_term(b, strsep(&rest, ","), call->inputs[i], sizes);
    while (sizes['0' + unnamed])
        unnamed++;
    read_labels(b, result_text, unnamed, result.labels);
    for (const char *label = result.labels; *label; label++)
        if (!sizes[(int)*label] || strchr(label + 1, *label))
            fail_equation(b);
    if (rest)
        fail_equation(b);

    for (int i = 1; i < count; i++) {
        const char *kept = result.labels;
        for (int later = i + 1; later < count; later++)
            kept = format("%s%s", kept, select_labels(terms[later].labels, kept, false));
        tidy(b, &terms[i], kept, terms[0].labels);
        tidy(b, &terms[0], kept, terms[i].labels);
        tidy(b, &terms[i], kept, terms[0].labels);
        terms[0] = multiply(b, terms[0], terms[i], kept, sizes);
    }
    tidy(b, &terms[0], result.labels, "");
    Node *y = in_order(b, terms[0], select_labels(result.labels, terms[0].labels, true));
    call->outputs[0] = ir_reshape(b, y, shape_of(result.labels, sizes));
}

const Op *const einsum_ops[] = {
    &(const Op){.name = "Einsum", .signature = "F*", .build = einsum_build}, NULL};
