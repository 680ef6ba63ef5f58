/* The cost model: what each of the model's nodes takes and holds, on the described cluster. Times
 * that were measured replace the estimated ones. */
#include "ir/table.h"
#include "passes/plan.h"

/* Most maps are fused, so the sweep over memory is charged to what ends one. */
static const double flops_per_addition = 1.5;

static double node_seconds(const Cluster *cluster, const Node *node, double width)
{
    double count = (double)type_count(node->type), sweep = width / cluster->bandwidth,
           operands = count;
    switch (node->digest ? OP_LEAF : node->op->kind) {
    case OP_MAP:
        return count * flops_per_addition * (1 + node->op->cost) / cluster->flops;
    case OP_REDUCE:
        return (double)type_count(node->inputs[0]->type) * sweep / 2;
    case OP_JOIN:
        return count * sweep;
    case OP_CALL:
        if (!node->op->library->flops)
            return cluster->launch + (node->phase == PHASE_FORWARD ? count * sweep : 0);
        for (int i = 0; i < node->n_inputs; i++)
            operands += (double)type_count(node->inputs[i]->type);
        return 2 * cluster->launch + node->op->library->flops(node) / cluster->flops +
               operands * sweep;
    default:
        return 0;
    }
}

/* A guess at the stash pass: a map that only other maps read is computed again from its input. */
static void price_stash(Graph *graph, const bool *deferred, Load *loads, double width)
{
    bool *kept = PER_NODE(graph, bool), *in_memory = PER_NODE(graph, bool);
    for (int id = graph->n_nodes - 1; id >= 0; id--) {
        Node *node = graph->nodes[id];
        bool redone =
            kept[id] && node->op->kind == OP_MAP && node->phase == PHASE_FORWARD && !in_memory[id];
        Load *load = &loads[node->origin->position];
        if (kept[id] && !redone && node->op->kind != OP_LEAF && !node->digest)
            *(node->phase == PHASE_FORWARD ? &load->stashed : &load->deferred) +=
                (double)type_count(node->type) * width;
        for (int i = 0; node->op->kind != OP_VIEW && i < node->n_inputs; i++) {
            const Node *input = node_source(node->inputs[i]);
            kept[input->id] |=
                redone || input->phase != node->phase || deferred[id] > deferred[input->id];
            in_memory[input->id] |= input->phase == node->phase && !is_fusible(node);
        }
    }
}

static void price_state(Graph *graph, Costs *costs, Load *loads)
{
    Table ties = {.arena = &graph->arena};
    EACH_NODE (node, graph) {
        if (node->op != &op_tensor)
            continue;
        const Tensor *tensor = node->args.tensor;
        int position = node->origin->position;
        Tie **tie = (Tie **)table_slot(&ties, &tensor, sizeof tensor);
        if (!*tie) {
            *tie = NEW(ties.arena, Tie, 1);
            **tie = (Tie){position, position, (double)type_count(tensor->type), tensor->trained};
            *(tensor->trained ? &loads[position].trained : &loads[position].fixed) +=
                (*tie)->floats;
        } else if ((*tie)->last == (*tie)->first && position > (*tie)->first) {
            (*tie)->last = position;
            PUSH(permanent, costs->ties, costs->n_ties, **tie);
        }
    }
}

static void price_crossings(Graph *graph, Costs *costs, double width)
{
    int *lowest = PER_NODE(graph, int), *highest = PER_NODE(graph, int);
    EACH_NODE (node, graph) {
        int position = lowest[node->id] = highest[node->id] = node->origin->position;
        for (int i = 0; i < node->n_inputs; i++) {
            int id = node->inputs[i]->id;
            lowest[id] = MIN(lowest[id], position);
            highest[id] = MAX(highest[id], position);
        }
    }
    EACH_NODE (node, graph) {
        double bytes = is_everywhere(node) ? 0
                                           : (double)type_bytes(node->type) *
                                                 (node->type.element == F32 ? width / 4 : 1);
        int position = node->origin->position;
        costs->forward_bytes[position + 1] += bytes;
        costs->forward_bytes[highest[node->id] + 1] -= bytes;
        costs->backward_bytes[lowest[node->id] + 1] += bytes;
        costs->backward_bytes[position + 1] -= bytes;
    }
}

/* A node that was not measured took no time of its own. */
static void use_measurements(const Model *model, Load *loads)
{
    const Cluster *cluster = &model->settings.cluster;
    double rows = (double)model->settings.microbatch;
    double scale = cluster->measured_microbatch ? rows / (double)cluster->measured_microbatch : 1;
    Table left = {.arena = permanent};
    for (int i = 0; i < cluster->n_measured; i++)
        table_set(&left, cluster->measured[i].node, &cluster->measured[i]);
    for (int i = 0; i < model->n_nodes; i++) {
        const Measured *found = table_get(&left, model->nodes[i].name);
        Measured own = found ? *found : (Measured){0};
        table_set(&left, model->nodes[i].name, NULL);
        Load *load = &loads[i];
        if (own.weights < 0) {
            own.weights = load->weights > 0
                              ? own.backward * load->weights / (load->backward + load->weights)
                              : 0;
            own.backward -= own.weights;
        }
        load->forward = own.forward * scale;
        load->backward = own.backward * scale;
        load->weights = own.weights * scale;
    }
    for (int i = 0; i < cluster->n_measured; i++)
        if (table_get(&left, cluster->measured[i].node))
            fail(cluster->path,
                 "it has times for %s, which is no node of this model" NOTE
                 "profile the model again",
                 quoted(cluster->measured[i].node));
}

static Load add_loads(Load a, Load b, double sign)
{
    return (Load){a.forward + sign * b.forward,  a.backward + sign * b.backward,
                  a.weights + sign * b.weights,  a.trained + sign * b.trained,
                  a.fixed + sign * b.fixed,      a.stashed + sign * b.stashed,
                  a.deferred + sign * b.deferred};
}

const Costs *price_model(Program *program)
{
    const Model *model = program->model;
    Graph *graph = &program->tasks[main_task(program)->kind].graph;
    double width = elements[model->settings.precision == PRECISION_BF16 ? BF16 : F32].bytes;
    Costs *costs = NEW(permanent, Costs, 1);
    costs->before = NEW(permanent, Load, model->n_nodes + 1);
    costs->forward_bytes = NEW(permanent, double, model->n_nodes + 1);
    costs->backward_bytes = NEW(permanent, double, model->n_nodes + 1);
    Load *loads = costs->before + 1;
    const bool *deferred = find_weight_gradients(graph);
    EACH_NODE (node, graph) {
        Load *load = &loads[node->origin->position];
        *(deferred[node->id]              ? &load->weights
          : node->phase == PHASE_BACKWARD ? &load->backward
                                          : &load->forward) +=
            node_seconds(&model->settings.cluster, node, width);
    }
    if (model->settings.cluster.n_measured)
        use_measurements(model, loads);
    price_stash(graph, deferred, loads, width);
    price_state(graph, costs, loads);
    price_crossings(graph, costs, width);
    for (int i = 0; i < model->n_nodes; i++) {
        loads[i] = add_loads(loads[i], costs->before[i], 1);
        costs->forward_bytes[i + 1] += costs->forward_bytes[i];
        costs->backward_bytes[i + 1] += costs->backward_bytes[i];
    }
    return costs;
}

Load load_between(const Costs *costs, int first, int end)
{
    return add_loads(costs->before[end], costs->before[first], -1);
}

Link link_between(const Cluster *cluster, int rank, int other_rank)
{
    return rank / cluster->devices_per_host == other_rank / cluster->devices_per_host
               ? cluster->within_host
               : cluster->between_hosts;
}

double finishing_seconds(const Cluster *cluster, Link link, double floats, int members)
{
    double hops = floats > 0 ? 2.0 * (members - 1) : 0, shard = floats / members;
    return hops * (shard * sizeof(float) / link.bandwidth + link.latency) + shard * cluster->update;
}

double state_bytes(const Program *program, Load load, int replicas, int versions)
{
    const Settings *settings = &program->model->settings;
    const Optimizer *optimizer = &settings->optimizer;
    double moments =
        optimizer->kind == OPTIMIZER_SGD ? optimizer->momentum != 0 : 2 + optimizer->amsgrad;
    double packed = 2 * program->target->packs_weights;
    double copies = settings->precision == PRECISION_BF16 ? (versions + packed) / 2 : packed;
    return sizeof(float) * (load.trained * (versions + 1 + copies + moments / replicas) +
                            load.fixed * (1 + copies));
}
