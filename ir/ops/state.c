/* Operators that touch the world outside a graph: constants, state, messages, data, the frame. */
#include <ctype.h>
#include <string.h>

#include "ir/ops/ops.h"
#include "ir/program.h"

const Op op_constant = {.name = "Constant", .kind = OP_LEAF, .home = IN_CONSTANT};
const Op op_index = {.name = "Index", .kind = OP_LEAF, .home = IN_INDEX};
const Op op_tensor = {.name = "Tensor", .kind = OP_LEAF, .home = IN_VALUES};
const Op op_narrow_tensor = {.name = "NarrowTensor", .kind = OP_LEAF, .home = IN_NARROW_VALUES};
const Op op_sums = {.name = "Sums", .kind = OP_LEAF, .home = IN_SUMS};
const Op op_moment = {.name = "Moment", .kind = OP_LEAF, .home = IN_MOMENTS};
const Op op_receive = {.name = "Receive", .kind = OP_LEAF, .home = IN_RECEIVED};

const Op op_prepared = {.name = "Prepared", .kind = OP_LEAF, .home = IN_CACHE};

const Op op_assign = {.name = "Assign", .kind = OP_STORE, .home = IN_VALUES, .effect = true};
const Op op_accumulate = {
    .name = "Accumulate", .kind = OP_STORE, .home = IN_SUMS, .adds = true, .effect = true};
const Op op_set_sums = {.name = "SetSums", .kind = OP_STORE, .home = IN_SUMS, .effect = true};
const Op op_set_moment = {
    .name = "SetMoment", .kind = OP_STORE, .home = IN_MOMENTS, .effect = true};
const Op op_send = {.name = "Send", .kind = OP_STORE, .home = IN_SENT, .effect = true};

const Op op_prepare = {.name = "Prepare", .kind = OP_STORE, .home = IN_CACHE, .effect = true};
const Op op_place = {.name = "Place", .kind = OP_STORE, .home = IN_TEMPORARY};

const Op op_step_mean = {.name = "StepMean"};
const Op op_track = {.name = "Track", .effect = true};

#define FRAME_SCALAR(op, title, text)                                                              \
    static const Formula op##_formula = {.real_text = (text), .whole_text = (text)};               \
    const Op op = {.name = (title), .kind = OP_MAP, .formula = &op##_formula}

FRAME_SCALAR(op_seed, "Seed", "(int64_t)frame->seed");
FRAME_SCALAR(op_step, "Step", "frame->step");
FRAME_SCALAR(op_microbatch, "Microbatch", "frame->microbatch");
FRAME_SCALAR(op_weight, "Weight", "frame->weight");
FRAME_SCALAR(op_total_weight, "TotalWeight", "frame->total_weight");
FRAME_SCALAR(op_rate, "Rate", "frame->rate");
FRAME_SCALAR(op_decay, "Decay", "frame->decay");

static const Library input_library = {.function = "rt_input"};
static const Library output_library = {.function = "rt_output"};
const Op op_input = {.name = "Input", .kind = OP_CALL, .library = &input_library};
const Op op_output = {
    .name = "Output", .kind = OP_CALL, .library = &output_library, .effect = true};

Node *ir_constant(Builder *b, Type type, const Scalar *values)
{
    return ir_node(b, &op_constant, type, 0, NULL, (Args){.values = values});
}

Node *ir_number(Builder *b, Element element, double value)
{
    Scalar *scalar = NEW(permanent, Scalar, 1);
    *scalar = scalar_from_real(element, value);
    return ir_constant(b, (Type){.element = element}, scalar);
}

Node *ir_scalar(Builder *b, double value)
{
    return ir_number(b, F32, value);
}

Node *ir_full(Builder *b, Type type, double value)
{
    return ir_expand(b, ir_number(b, type.element, value), type);
}

Node *ir_index(Builder *b, Type type)
{
    type.element = type_count(type) <= INT32_MAX ? I32 : I64;
    return ir_node(b, &op_index, type, 0, NULL, (Args){0});
}

Node *ir_iota(Builder *b, Type type, int axis)
{
    return ir_index(b, type_reduced(type, ~AXIS(axis)));
}

Node *ir_list(Builder *b, Element element, int64_t count, const double *values)
{
    Scalar *scalars = NEW(permanent, Scalar, count);
    for (int64_t i = 0; i < count; i++)
        scalars[i] = scalar_from_real(element, values[i]);
    return ir_constant(b, (Type){element, 1, {count}}, scalars);
}

Node *ir_frame(Builder *b, const Op *scalar, Element element)
{
    return ir_node(b, scalar, (Type){.element = element}, 0, NULL, (Args){0});
}

Node *ir_read(Builder *b, const Op *leaf, Tensor *tensor)
{
    Node *node = ir_node(b, leaf, tensor->type, 0, NULL, (Args){.tensor = tensor});
    node->name = leaf == &op_tensor ? tensor->name : NULL;
    return node;
}

Node *ir_store(Builder *b, const Op *store, Tensor *tensor, Node *value)
{
    REQUIRE(same_type(tensor->type, value->type));
    return ir_node(b, store, tensor->type, 1, &value, (Args){.tensor = tensor});
}

bool is_constant(const Node *node)
{
    return node->op == &op_constant;
}

bool is_filled(Node *node, double value)
{
    node = node_source(node);
    for (int64_t i = 0; is_constant(node) && i < type_count(node->type); i++) {
        Scalar scalar = node->args.values[i];
        if ((node->type.element == F32 ? scalar.real : (double)scalar.whole) != value)
            return false;
    }
    return is_constant(node);
}

bool is_number(const Node *node, double value)
{
    return is_constant(node) && type_count(node->type) == 1 && is_filled((Node *)node, value);
}

bool is_weights(const Node *node)
{
    Home home = node->access.buffer->home;
    return home == IN_VALUES || home == IN_NARROW_VALUES || home == IN_CONSTANT || home == IN_CACHE;
}

void describe_packing(const Node *node, FILE *out)
{
    const char *packing = "RT_PACK_ONCE";
    if (!node->cache)
        return;
    if (node->repacks)
        packing = "RT_PACK_EACH_CALL";
    else if (node->cache->changes)
        packing = "RT_PACK_EACH_STEP";
    fprintf(out, "    .packing = {%s, %lld},\n", packing, (long long)type_bytes(node->cache->type));
}

/* Octal escapes end after three digits, and a question mark could start a trigraph. */
const char *c_string(const char *text)
{
    char *literal = NEW(permanent, char, 4 * strlen(text) + 3);
    char *end = literal;
    *end++ = '"';
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (strchr("\"\\?", *c))
            *end++ = '\\';
        end += sprintf(end, *c < 128 && isprint(*c) ? "%c" : "\\%03o", *c);
    }
    *end = '"';
    return literal;
}
