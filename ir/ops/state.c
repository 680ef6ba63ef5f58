/* Operators that touch the world outside a graph: state, messages, data and the frame. */
#include "ir/ops/ops.h"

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
