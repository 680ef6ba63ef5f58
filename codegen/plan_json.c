/* Tells tools how the model was laid out: plan.json. */
#include <jansson.h>
#include <stdlib.h>

#include "codegen/emit.h"
#include "rtlib/version.h"

static void add_sends(const Program *program, int piece, json_t *sends)
{
    const Channel *channel =
        piece + 1 < program->n_pieces ? &main_task(program)->channels[piece] : NULL;
    for (int i = 0; channel && i < channel->n_fields; i++) {
        const Field *field = channel->fields[i];
        json_t *send = json_pack("{s:s, s:s, s:b}", "name", field->name, "type",
                                 type_text(field->type), "gradient", field->gradient);
        if (program->n_pieces > program->n_stages)
            json_object_set_new(send, "piece", json_integer(piece));
        json_array_append_new(sends, send);
    }
}

static json_t *piece_json(const Program *program, int index)
{
    const Piece *piece = &main_task(program)->pieces[index];
    const ModelNode *nodes = program->model->nodes;
    Extent extent = program->extents[index];
    bool empty = extent.first == extent.end;
    return json_pack("{s:i, s:s?, s:s?, s:i, s:I, s:i}", "piece", index, "first_node",
                     empty ? NULL : nodes[extent.first].name, "last_node",
                     empty ? NULL : nodes[extent.end - 1].name, "stash_slots", piece->stash_slots,
                     "stash_bytes", (json_int_t)piece->stash_bytes, "recomputed_microbatches",
                     piece->replays);
}

static json_t *stage_json(const Program *program, int stage)
{
    json_t *sends = json_array(), *pieces = json_array();
    for (int which = 0; which < pieces_per_stage(program->schedule); which++) {
        add_sends(program, piece_in(program, stage, which), sends);
        json_array_append_new(pieces, piece_json(program, piece_in(program, stage, which)));
    }
    return json_pack("{s:i, s:i, s:I, s:f, s:o, s:o}", "replicas", program->stages[stage].replicas,
                     "weight_versions", stage_weight_versions(program, stage), "peak_bytes",
                     (json_int_t)stage_peak_bytes(program, stage), "busy_seconds",
                     program->timeline.busy_seconds[stage], "pieces", pieces, "sends", sends);
}

const char *print_plan_json(const Program *program)
{
    const Graph *graph = &main_task(program)->graph;
    json_t *stages = json_array(), *inplace = json_array();
    for (int i = 0; i < program->n_stages; i++)
        json_array_append_new(stages, stage_json(program, i));
    for (int i = 0; i < graph->n_overwrites; i++) {
        const Overwrite *mark = &graph->overwrites[i];
        json_array_append_new(inplace, json_pack("{s:s, s:b, s:s}", "node", mark->node->name,
                                                 "kept", mark->kept, "reason", mark->reason));
    }
    const Settings *settings = &program->model->settings;
    json_t *plan =
        json_pack("{s:s, s:s, s:s, s:s, s:I, s:I, s:f, s:f, s:o, s:o}", "doc", SIGNATURE, "version",
                  PIPECC_VERSION, "target", program->target->name, "schedule",
                  program->schedule->name, "batch", (json_int_t)settings->batch, "microbatch",
                  (json_int_t)settings->microbatch, "step_seconds", program->timeline.step_seconds,
                  "idle_share", program->timeline.idle_share, "stages", stages, "inplace", inplace);
    return format("%s\n", json_text(plan, JSON_INDENT(2) | JSON_REAL_PRECISION(9)));
}
