/* The real cuDNN finalizes the graphs that the calls build, and has a fit engine for each.
 *
 * usage: real_plans convolution|attention 80|90 */
#include "described_device.h"
#include "draw.h"
#include "rtlib/cuda/calls/conv_graph.h"

static const RtFrame frame;
static int convolution_plans;

static void plan_convolution(RtConv conv)
{
    for (conv.numbers = RT_NUMBERS_F32; conv.numbers <= RT_NUMBERS_BF16; conv.numbers++)
        for (RtConvRole result = 0; result < RT_CONV_ROLES; result++) {
            RtConvProblem problem = rt_conv_problem(&conv, result);
            RtConvGraph graph = rt_conv_graph(rt_cudnn_handle(&frame), &problem);
            rt_conv_list_candidates(&graph);
            RtConvPlan plan = {0};
            for (int i = 0; i < graph.n_candidates && !plan.descriptor; i++)
                plan = rt_conv_plan(&graph, i);
            if (!plan.descriptor)
                rt_fail("no engine for the %s", rt_conv_problem_text(&problem).text);
            rt_backend_free(plan.descriptor);
            convolution_plans++;
        }
}

static RtConv square(int64_t size, int64_t channels, int64_t filters, int64_t kernel,
                     int64_t stride, int64_t groups)
{
    RtWindow window = {.rank = 2, .rows = 64, .channels = channels};
    for (int axis = 0; axis < 2; axis++) {
        window.in[axis] = size;
        window.out[axis] = size / stride;
        window.kernel[axis] = kernel;
        window.stride[axis] = stride;
        window.dilation[axis] = 1;
        window.before[axis] = window.after[axis] = kernel == stride ? 0 : kernel / 2;
    }
    return (RtConv){.window = window, .filters = filters, .groups = groups};
}

static void plan_convolutions(void)
{
    /* Layers of ResNet, ResNeXt, MobileNet, a vision transformer and a small classifier. */
    const RtConv layers[] = {
        square(224, 3, 64, 7, 2, 1),    square(56, 64, 64, 3, 1, 1),
        square(56, 64, 256, 1, 1, 1),   square(56, 256, 512, 1, 2, 1),
        square(28, 256, 256, 3, 2, 1),  square(7, 2048, 512, 1, 1, 1),
        square(56, 128, 128, 3, 1, 32), square(112, 96, 96, 3, 2, 96),
        square(224, 3, 768, 16, 16, 1), square(28, 1, 32, 3, 1, 1),
    };
    for (int i = 0; i < COUNT(layers); i++)
        plan_convolution(layers[i]);
    for (int i = 0; i < 60; i++)
        plan_convolution(draw_conv(i));
}

static void plan_attention(RtAttention *attention, bool sliced)
{
    alignas(RT_CUDA_ALIGNMENT) static char untouched[1];
    attention->scale = 0.125F;
    lay_out_attention(attention, sliced);
    rt_attention(&frame, attention, untouched, untouched, untouched, untouched);
    rt_attention_grad(&frame, attention, untouched, untouched, untouched, untouched, untouched,
                      untouched);
    printf("%lld positions: %s of work space\n", (long long)attention->positions,
           rt_bytes_text(described_workspace_bytes).text);
}

static void plan_attentions(void)
{
    static RtAttention shapes[] = {
        {8, 12, 12, 1024, 64, .causal = true}, {4, 12, 12, 197, 64, .causal = false},
        {1, 32, 8, 2048, 128, .causal = true}, {3, 4, 1, 17, 24, .causal = true},
        {1, 1, 1, 2, 8, .causal = false},
    };
    for (int i = 0; i < COUNT(shapes); i++)
        plan_attention(&shapes[i], i % 2 == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    describe_device(atoi(argv[2]));
    if (strcmp(argv[1], "attention") == 0)
        plan_attentions();
    else
        plan_convolutions();
    printf("%d plans\n", convolution_plans + described_executions);
    return 0;
}
