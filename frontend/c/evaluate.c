/* Runs a C function on nodes rather than on numbers. What is constant is folded as it goes, which
 * decides branches and unrolls loops. At any other branch the elements part: both sides run, and
 * where the paths meet again each variable is chosen element by element. */
#include <stdlib.h>
#include <string.h>

#include "frontend/c/function.h"
#include "ir/ops/libm.h"
#include "ir/ops/ops.h"

enum { MOST_ROUNDS = 1024, MOST_STEPS = 100000, DEEPEST_EVALUATION = 2000 };
#define MOST_GRAPH_NODES (4 * MAX_NODES)

#define GRADIENT_FORMS                                                                             \
    "a gradient takes the function's arguments and returns the slope, or also takes the result's " \
    "gradient and returns the argument's"

/* The elements that are at one point of a function, and their variables. The result is one more. */
typedef struct {
    Node *reached;    /* which elements; NULL for none */
    Node **variables; /* NULL where one may be unset */
} Path;

typedef struct {
    Builder *b;
    int steps, depth;
} Evaluation;

typedef struct {
    Evaluation *evaluation;
    Builder *b;
    const Function *function;
    int n_variables;
    Path here, broken, continued, returned;
} Frame;

/* NULL for a statement. A truth value stays bool until something needs C's int. */
static Node *run(Frame *frame, const Syntax *syntax);
static Node *call_function(Evaluation *evaluation, const Syntax *at, Function *function, int count,
                           Node *const *arguments);

void fail_in_c(const Builder *b, const Syntax *at, const char *message)
{
    fail(at->place, "%s" NOTE "used by %s", message, b->origin->place);
}

static Node *run_as(Frame *frame, const Syntax *syntax, Element element)
{
    Node *value = run(frame, syntax);
    return element == NO_VALUE ? NULL : ir_cast(frame->b, value, element);
}

/* ---- Paths ---- */

static Path copy_path(const Frame *frame, Path path)
{
    path.variables = arena_copy(&frame->b->graph->arena, path.variables, (size_t)frame->n_variables,
                                sizeof(Node *));
    return path;
}

/* The selector holds for all elements of the first path, and for none of the second. */
static Path merge(Frame *frame, Node *selector, Path first, Path second)
{
    if (!first.reached || !second.reached)
        return first.reached ? first : second;
    for (int i = 0; i < frame->n_variables; i++) {
        Node *one = first.variables[i], *other = second.variables[i];
        first.variables[i] = one && other ? ir_select(frame->b, selector, one, other) : NULL;
    }
    first.reached = ir_either(frame->b, first.reached, second.reached);
    return first;
}

static void jump(Frame *frame, Path *target)
{
    *target = merge(frame, target->reached, *target, frame->here);
    frame->here.reached = NULL;
}

static Node *run_choice(Frame *frame, const Syntax *syntax)
{
    Builder *b = frame->b;
    Node *condition = run_as(frame, syntax->parts[0], BOOL);
    if (is_number(condition, 1) || is_number(condition, 0))
        return run_as(frame, syntax->parts[is_number(condition, 1) ? 1 : 2], syntax->element);
    Path before = frame->here, ends[2];
    Node *values[2];
    bool all_arrive = true;
    for (int side = 0; side < 2; side++) {
        Node *taken = side ? ir_unary(b, &op_not, condition) : condition;
        Node *reached = ir_both(b, before.reached, taken);
        frame->here = copy_path(frame, (Path){reached, before.variables});
        values[side] = run_as(frame, syntax->parts[1 + side], syntax->element);
        ends[side] = frame->here;
        all_arrive &= ends[side].reached == reached;
    }
    frame->here = merge(frame, condition, ends[0], ends[1]);
    if (all_arrive)
        frame->here.reached = before.reached;
    return values[0] ? ir_select(b, condition, values[0], values[1]) : NULL;
}

static void run_loop(Frame *frame, const Syntax *syntax)
{
    Path outer_broken = frame->broken, outer_continued = frame->continued;
    frame->broken = (Path){0};
    for (int round = 0; frame->here.reached; round++) {
        if (round > MOST_ROUNDS)
            fail_in_c(frame->b, syntax,
                      format("a loop needs a constant bound, of at most %d rounds", MOST_ROUNDS));
        frame->continued = (Path){0};
        run(frame, syntax->parts[0]);
        frame->here = merge(frame, frame->continued.reached, frame->continued, frame->here);
        if (frame->here.reached)
            run(frame, syntax->parts[1]);
    }
    frame->here = frame->broken;
    frame->broken = outer_broken;
    frame->continued = outer_continued;
}

static void run_return(Frame *frame, const Syntax *syntax)
{
    Node *result = run_as(frame, syntax->parts[0], frame->function->syntax->element);
    memset(frame->here.variables, 0, (size_t)frame->n_variables * sizeof(Node *));
    frame->here.variables[frame->n_variables - 1] = result;
    jump(frame, &frame->returned);
}

/* ---- Expressions ---- */

static Node *read_variable(const Frame *frame, const Syntax *syntax)
{
    Node *value = frame->here.variables[syntax->slot];
    if (!value)
        fail_in_c(frame->b, syntax, format("%s may have no value here", quoted(syntax->text)));
    return value;
}

static Node *run_assignment(Frame *frame, const Syntax *syntax)
{
    Node *old = syntax->kind == SYNTAX_ASSIGN_AFTER ? read_variable(frame, syntax) : NULL;
    Node *value = syntax->n_parts ? run_as(frame, syntax->parts[0], syntax->element) : NULL;
    frame->here.variables[syntax->slot] = value;
    return old ? old : value;
}

static Node *number(Builder *b, const Syntax *syntax)
{
    Scalar value = syntax->element == F32
                       ? scalar_from_real(F32, strtod(syntax->text, NULL))
                       : scalar_from_whole(syntax->element, strtoll(syntax->text, NULL, 10));
    return ir_constant(b, (Type){.element = syntax->element},
                       arena_copy(permanent, &value, 1, sizeof value));
}

static Node **run_operands(Frame *frame, const Syntax *syntax)
{
    Node **operands = NEW(&frame->b->graph->arena, Node *, syntax->n_parts + 1);
    for (int i = 0; i < syntax->n_parts; i++)
        operands[i] = run_as(frame, syntax->parts[i], syntax->parts[i]->element);
    return operands;
}

static Node *run_call(Frame *frame, const Syntax *syntax)
{
    Node **arguments = run_operands(frame, syntax);
    Function *own = find_function(frame->function, syntax->text);
    const MathFunction *known = math_function(syntax->text);
    if (!own && !(known && known->n_arguments == syntax->n_parts))
        fail_in_c(frame->b, syntax,
                  format("%s is not defined in the model's 'sources'", quoted(syntax->text)));
    Node *result = own ? call_function(frame->evaluation, syntax, own, syntax->n_parts, arguments)
                       : ir_math(frame->b, known, arguments);
    return result->type.element == BOOL ? result : ir_cast(frame->b, result, syntax->element);
}

static Node *run_here(Frame *frame, const Syntax *syntax)
{
    Node *value = NULL;
    switch (syntax->kind) {
    case SYNTAX_NUMBER:
        return number(frame->b, syntax);
    case SYNTAX_VARIABLE:
        return read_variable(frame, syntax);
    case SYNTAX_CONVERT:
        value = run(frame, syntax->parts[0]);
        if (syntax->element == NO_VALUE)
            return NULL;
        return value->type.element == BOOL ? value : ir_cast(frame->b, value, syntax->element);
    case SYNTAX_OPERATOR:
        return ir_math(frame->b, c_operator(syntax->text, syntax->n_parts),
                       run_operands(frame, syntax));
    case SYNTAX_CALL:
        return run_call(frame, syntax);
    case SYNTAX_CHOICE:
        return run_choice(frame, syntax);
    case SYNTAX_ASSIGN:
    case SYNTAX_ASSIGN_AFTER:
        return run_assignment(frame, syntax);
    case SYNTAX_SEQUENCE:
        for (int i = 0; i < syntax->n_parts && frame->here.reached; i++)
            value = run(frame, syntax->parts[i]);
        return value;
    case SYNTAX_LOOP:
        run_loop(frame, syntax);
        return NULL;
    case SYNTAX_BREAK:
    case SYNTAX_CONTINUE:
        jump(frame, syntax->kind == SYNTAX_BREAK ? &frame->broken : &frame->continued);
        return NULL;
    case SYNTAX_RETURN:
        run_return(frame, syntax);
        return NULL;
    default:
        fail_in_c(frame->b, syntax, syntax->text);
    }
}

static Node *run(Frame *frame, const Syntax *syntax)
{
    Evaluation *evaluation = frame->evaluation;
    if (++evaluation->steps > MOST_STEPS || ++evaluation->depth > DEEPEST_EVALUATION)
        fail_in_c(frame->b, syntax,
                  format("with its loops and calls written out, the operator is too long" NOTE
                         "loops need constant bounds, and all may come to %d steps, %d deep",
                         MOST_STEPS, DEEPEST_EVALUATION));
    Node *value = run_here(frame, syntax);
    evaluation->depth--;
    return value;
}

/* ---- Gradients written by hand ---- */

/* A node whose value is input 0. The other inputs are the function's arguments. */
typedef struct {
    Op op;
    const Function *function;
} Overridden;

static Node *overridden_grad(Builder *b, Node *y, Node *dy, int input)
{
    if (input == 0)
        return dy;
    Function *override = gradient_override(((const Overridden *)y->op)->function, input - 1);
    if (!override)
        return NULL;
    int count = y->n_inputs - 1;
    Node **arguments = NEW(&b->graph->arena, Node *, count + 1);
    memcpy(arguments, y->inputs + 1, (size_t)count * sizeof(Node *));
    arguments[count] = dy;
    bool takes_dy = parameter_count(override) > count;
    Node *result = ir_cast(b, evaluate_function(b, override, count + takes_dy, arguments), F32);
    return takes_dy ? result : ir_mul(b, dy, result);
}

static Node *overridden_expand(Builder *b, Node *node)
{
    return node->inputs[0];
}

static void check_override(const Builder *b, const Function *function, const Function *override)
{
    const Syntax *body = function_body(override);
    int extra = parameter_count(override) - parameter_count(function);
    if (body->kind == SYNTAX_REFUSED)
        fail_in_c(b, body, format("%s" NOTE GRADIENT_FORMS, body->text));
    if (extra != 0 && extra != 1)
        fail_in_c(b, override->syntax,
                  format("%s has %d arguments, and %s has %d" NOTE GRADIENT_FORMS,
                         quoted(override->op.name), parameter_count(override),
                         quoted(function->op.name), parameter_count(function)));
}

static Type broadcast_all(Builder *b, int count, Node *const *values)
{
    Type type = {.element = F32};
    for (int i = 0; i < count; i++)
        type = ir_broadcast_type(b, type, values[i]->type);
    return type;
}

/* `inputs` has room for the result before the arguments. */
static Node *with_overrides(Builder *b, const Function *function, Node *result, Node **inputs)
{
    int count = parameter_count(function);
    Overridden *op = NEW(permanent, Overridden, 1);
    *op = (Overridden){
        {.name = function->op.name, .grad = overridden_grad, .expand = overridden_expand},
        function};
    inputs[0] = ir_expand(b, result, broadcast_all(b, count, inputs + 1));
    return ir_node(b, &op->op, inputs[0]->type, count + 1, inputs, (Args){0});
}

/* ---- Calls ---- */

static Node *call_function(Evaluation *evaluation, const Syntax *at, Function *function, int count,
                           Node *const *arguments)
{
    Builder *b = evaluation->b;
    const Syntax *syntax = function->syntax, *body = function_body(function);
    if (body->kind == SYNTAX_REFUSED)
        fail_in_c(b, body, body->text);
    if (function->running)
        fail_in_c(
            b, at,
            format("a C operator cannot use recursion, as %s does here", quoted(syntax->text)));
    if (count != parameter_count(function))
        fail_in_c(b, at,
                  format("%s takes %d arguments, at %s", quoted(syntax->text),
                         parameter_count(function), syntax->place));
    Frame frame = {evaluation, b, function, .n_variables = syntax->slot + 1};
    frame.here = (Path){ir_number(b, BOOL, 1), NEW(&b->graph->arena, Node *, frame.n_variables)};
    Node **inputs = NEW(&b->graph->arena, Node *, count + 1);
    bool overridden = false;
    for (int i = 0; i < count; i++) {
        Node *argument = inputs[i + 1] = ir_cast(b, arguments[i], syntax->parts[i]->element);
        const Function *override = gradient_override(function, i);
        if (override)
            check_override(b, function, override);
        overridden |= override != NULL;
        frame.here.variables[i] = override ? ir_stop_gradient(b, argument) : argument;
    }
    function->running = true;
    run(&frame, body);
    function->running = false;
    REQUIRE(frame.returned.variables);
    Node *result = frame.returned.variables[frame.n_variables - 1];
    return overridden ? with_overrides(b, function, result, inputs) : result;
}

/* These pass a gradient on as it is. */
static bool only_routes(const Op *op)
{
    return op == &op_add || op == &op_sub || op == &op_neg || op == &op_where ||
           op->kind == OP_VIEW;
}

Node *evaluate_function(Builder *b, Function *function, int count, Node *const *arguments)
{
    if (b->graph->n_nodes > MOST_GRAPH_NODES)
        ir_fail(b, "with its C operators written out, the model has more than %d nodes",
                MOST_GRAPH_NODES);
    int first = b->graph->n_nodes;
    Type type = broadcast_all(b, count, arguments);
    /* At one rank from the start, so that no view comes between the maps to stop them fusing. */
    Node **raised = NEW(&b->graph->arena, Node *, count + 1);
    for (int i = 0; i < count; i++)
        raised[i] =
            arguments[i]->type.rank ? ir_raise_rank(b, arguments[i], type.rank) : arguments[i];
    Node *result = call_function(&(Evaluation){.b = b}, function->syntax, function, count, raised);
    for (int id = first; id < b->graph->n_nodes; id++)
        b->graph->nodes[id]->keeps_zero_gradient = !only_routes(b->graph->nodes[id]->op);
    return ir_expand(b, result, type);
}
