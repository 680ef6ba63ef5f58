/* Lists what became of in-place nodes, of values that cross a cut, and of those that the backward
 * needs, each with its reason. A long list keeps the rows that matter most. */
#include <stdlib.h>

#include "codegen/report.h"

enum { MOST_ROWS = 100, MOST_UNFOLDED = 24, COLUMNS = 5 };

typedef struct {
    int64_t importance;
    int index;
    const char *cells[COLUMNS];
} Row;

typedef struct {
    Arena arena;
    int count;
    Row *rows;
} Listing;

static void add_row(Listing *list, Row row)
{
    row.index = list->count;
    PUSH(&list->arena, list->rows, list->count, row);
}

static int by_importance(const void *first, const void *second)
{
    const Row *a = first, *b = second;
    if (a->importance != b->importance)
        return a->importance > b->importance ? -1 : 1;
    return a->index - b->index;
}

static void print_cells(const char *tag, const char *const *cells, FILE *out)
{
    fputs("<tr>", out);
    for (int i = 0; i < COLUMNS && cells[i]; i++)
        fprintf(out, "<%s>%s</%s>", tag, html(cells[i], LONGEST_TEXT), tag);
    fputs("</tr>\n", out);
}

/* Empties the list. */
static void print_list(Listing *list, const char *id, const char *title, Row headings, FILE *out)
{
    fprintf(out, "<details id=\"%s\"%s><summary>%s: %d</summary>\n", id,
            list->count <= MOST_UNFOLDED ? " open" : "", title, list->count);
    if (list->count) {
        qsort(list->rows, (size_t)list->count, sizeof *list->rows, by_importance);
        fputs("<table>\n", out);
        print_cells("th", headings.cells, out);
        for (int i = 0; i < MIN(list->count, MOST_ROWS); i++)
            print_cells("td", list->rows[i].cells, out);
        fputs("</table>\n", out);
    }
    if (list->count > MOST_ROWS)
        fprintf(out, "<p>And %d more.</p>\n", list->count - MOST_ROWS);
    fputs("</details>\n", out);
    arena_free(&list->arena);
    *list = (Listing){0};
}

static const char *stage_text(const Program *program, int piece)
{
    return format("%d", stage_of(program, piece));
}

static void list_overwrites(const Program *program, Listing *list)
{
    const Graph *graph = &main_task(program)->graph;
    for (int i = 0; i < graph->n_overwrites; i++) {
        const Overwrite *mark = &graph->overwrites[i];
        add_row(list, (Row){!mark->kept,
                            .cells = {mark->node->name,
                                      stage_text(program, piece_at(program, mark->node->position)),
                                      mark->kept ? "in place" : "out of place", mark->reason}});
    }
}

static void note_reader(Table *readers, const void *needed, Node *node)
{
    void **reader = table_slot(readers, &needed, sizeof needed);
    *reader = *reader ? *reader : node;
}

/* Maps each received field and each stashed buffer to the first node that needs it. The compiler's
 * own copy of a field has the sender as its origin, and stands for the field. */
static void find_readers(const Graph *graph, Table *readers)
{
    const Field **fields = NEW(readers->arena, const Field *, graph->n_nodes);
    EACH_NODE (node, graph) {
        fields[node->id] = node->op == &op_receive ? node->args.field : NULL;
        for (int i = 0; i < node->n_inputs; i++) {
            const Node *input = node->inputs[i], *source = node_source(node->inputs[i]);
            if (fields[input->id] && node->origin == input->origin)
                fields[node->id] = fields[input->id];
            else if (fields[input->id])
                note_reader(readers, fields[input->id], node);
            if (source->phase != node->phase && node->op->kind != OP_VIEW)
                note_reader(readers, source->access.buffer, node);
        }
    }
}

static const Node *reader_of(Table *readers, const void *needed)
{
    return *table_slot(readers, &needed, sizeof needed);
}

static void list_sends(const Program *program, Table *readers, Listing *list)
{
    for (int piece = 0; piece + 1 < program->n_pieces; piece++) {
        const Channel *channel = &main_task(program)->channels[piece];
        for (int i = 0; i < channel->n_fields; i++) {
            const Field *field = channel->fields[i];
            const Node *reader = reader_of(readers, field);
            const char *use = reader ? format("%s reads it", quoted(reader->origin->name))
                                     : "a later stage reads it";
            const char *gradient = field->gradient                ? "a gradient comes back"
                                   : is_real(field->type.element) ? "no gradient flows back to it"
                                                                  : "its type has no gradient";
            add_row(list, (Row){.cells = {field->name, type_text(field->type),
                                          format("%s to %s", stage_text(program, piece),
                                                 stage_text(program, piece + 1)),
                                          field->gradient ? "gets a gradient" : "passthrough",
                                          format("%s, and %s", use, gradient)}});
        }
    }
}

static void list_stashed(const Program *program, Table *readers, Listing *list)
{
    for (int index = 0; index < program->n_pieces; index++) {
        const Piece *piece = &main_task(program)->pieces[index];
        for (int i = 0; i < piece->n_stashed; i++) {
            const Buffer *buffer = piece->stashed[i];
            const Node *reader = reader_of(readers, buffer);
            const char *reason = "the backward reads it";
            if (reader)
                reason = format("the %s %s reads it",
                                reader->recomputes               ? "recomputation of"
                                : reader->phase == PHASE_WEIGHTS ? "weights' gradient in"
                                                                 : "backward of",
                                quoted(reader->origin->name));
            int64_t bytes = type_bytes(buffer->type);
            add_row(
                list,
                (Row){bytes * piece->stash_slots,
                      .cells = {buffer->name, type_text(buffer->type), stage_text(program, index),
                                format("%d × %s", piece->stash_slots, bytes_text(bytes)), reason}});
        }
    }
}

/* A model node is listed once, however many of its steps run again. */
static void list_recomputed(const Program *program, Listing *list)
{
    const Task *task = main_task(program);
    for (int piece = 0; piece < program->n_pieces; piece++)
        if (task->pieces[piece].replays)
            add_row(list,
                    (Row){INT64_MAX, .cells = {format("the whole forward of %d microbatches",
                                                      task->pieces[piece].replays),
                                               stage_text(program, piece),
                                               program->model->settings.recompute == RECOMPUTE_AUTO
                                                   ? "their stashes would not fit the memory limit"
                                                   : "the recompute setting asks for it"}});
    Table listed = {.arena = &list->arena};
    EACH_NODE (node, &task->graph) {
        if (!node->recomputes)
            continue;
        void **seen = table_slot(&listed, &node->origin, sizeof node->origin);
        if (*seen)
            continue;
        *seen = node;
        add_row(list, (Row){type_bytes(node->type),
                            .cells = {node->origin->name, stage_text(program, node->piece),
                                      program->stages[stage_of(program, node->piece)].saving
                                          ? "it is element-wise, and the stage is short of memory"
                                          : "it is cheap, and doing it again stashes no more"}});
    }
}

void print_decisions_section(const Program *program, FILE *out)
{
    Arena arena = {0};
    Table readers = {.arena = &arena};
    find_readers(&main_task(program)->graph, &readers);
    Listing list = {0};
    fputs("<h2>Decisions</h2>\n", out);
    list_overwrites(program, &list);
    print_list(&list, "inplace", "Nodes marked in-place",
               (Row){.cells = {"node", "stage", "verdict", "reason"}}, out);
    list_sends(program, &readers, &list);
    print_list(&list, "sends", "Values that cross a cut",
               (Row){.cells = {"value", "type", "stages", "verdict", "reason"}}, out);
    list_stashed(program, &readers, &list);
    print_list(&list, "stash", "Values stashed for the backward",
               (Row){.cells = {"value", "type", "stage", "held at once", "reason"}}, out);
    list_recomputed(program, &list);
    print_list(&list, "recomputed", "Recomputed instead",
               (Row){.cells = {"node", "stage", "reason"}}, out);
    arena_free(&arena);
}
