/* Draws the model's nodes in running order, along rows that turn back at each end. In a large model
 * a box is a run of nodes: a block, if their names show blocks, and otherwise an even share. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/report.h"

enum { MOST_BOXES = 80, FEWEST_BLOCKS = 12, DEEPEST_BLOCK = 8, WHOLE_NAME = INT_MAX };
enum { PER_ROW = 8, BOX_WIDTH = 104, BOX_HEIGHT = 34, ROW_PITCH = 58, TOP = 20, LABEL = 15 };

/* A box ends where the first `depth` parts of the names change, once it has `least` nodes. */
typedef struct {
    int depth, least;
    bool keeps_cuts;
} Grouping;

typedef struct {
    const Program *program;
    Grouping grouping;
    int n_boxes;
    int starts[MOST_BOXES + 2];
    bool edges[MOST_BOXES][MOST_BOXES];
} Drawing;

static int prefix_length(const char *name, int depth)
{
    const char *end = name;
    for (int part = 0; *end && part < depth; part++)
        end += 1 + strcspn(end + 1, "./");
    return (int)(end - name);
}

/* A block's last node may bear the name of a block around it. */
static bool same_block(const char *first, const char *next, int depth)
{
    int length = prefix_length(next, depth);
    return depth != WHOLE_NAME && strncmp(first, next, (size_t)length) == 0 &&
           strchr("./", first[length]);
}

/* Returns false if there would be too many. */
static bool group_nodes(Drawing *drawing, Grouping grouping)
{
    const Program *program = drawing->program;
    const ModelNode *nodes = program->model->nodes;
    int count = 0;
    for (int i = 0, first = 0; i < program->model->n_nodes && count <= MOST_BOXES; i++) {
        bool cut = grouping.keeps_cuts && piece_at(program, i) != piece_at(program, first);
        if (i == 0 || cut ||
            (i - first >= grouping.least &&
             !same_block(nodes[first].name, nodes[i].name, grouping.depth)))
            drawing->starts[count++] = first = i;
    }
    drawing->starts[count] = program->model->n_nodes;
    drawing->n_boxes = count;
    drawing->grouping = grouping;
    return count <= MOST_BOXES;
}

static void choose_boxes(Drawing *drawing)
{
    if (group_nodes(drawing, (Grouping){WHOLE_NAME, 1, true}))
        return;
    for (int depth = DEEPEST_BLOCK; depth > 0; depth--)
        if (group_nodes(drawing, (Grouping){depth, 1, true}) && drawing->n_boxes >= FEWEST_BLOCKS)
            return;
    int least = (int)divide_up(drawing->program->model->n_nodes, MOST_BOXES / 2);
    if (!group_nodes(drawing, (Grouping){WHOLE_NAME, least, true}))
        group_nodes(drawing, (Grouping){WHOLE_NAME, least, false});
}

/* An in-place node's output and input are one tensor, so their names share one writer. */
static void find_edges(Drawing *drawing)
{
    const Model *model = drawing->program->model;
    Arena arena = {0};
    Table writers = {.arena = &arena};
    for (int i = 0, box = 0; i < model->n_nodes; i++) {
        const ModelNode *node = &model->nodes[i];
        int *overwritten = NULL;
        box += i == drawing->starts[box + 1];
        for (int j = 0; j < node->n_inputs; j++) {
            const char *name = node->inputs[j].name;
            int *writer = name && *name ? table_get(&writers, name) : NULL;
            if (writer)
                drawing->edges[*writer][box] = true;
            if (j == 0 && node->inplace && name)
                table_set(&writers, name, overwritten = writer ? writer : NEW(&arena, int, 1));
        }
        for (int j = 0; j < node->n_outputs; j++) {
            int *writer = j == 0 && overwritten ? overwritten : NEW(&arena, int, 1);
            *writer = box;
            table_set(&writers, node->outputs[j], writer);
        }
    }
    arena_free(&arena);
}

static int x_of(int box)
{
    int column = box / PER_ROW % 2 ? PER_ROW - 1 - box % PER_ROW : box % PER_ROW;
    return BOX_WIDTH / 2 + column * (PAGE_WIDTH - BOX_WIDTH) / (PER_ROW - 1);
}

static int top_of(int box)
{
    return TOP + box / PER_ROW * ROW_PITCH;
}

static int stage_at_position(const Program *program, int position)
{
    return stage_of(program, piece_at(program, position));
}

static void print_edge(const Drawing *drawing, int from, int to, FILE *out)
{
    bool cut = stage_at_position(drawing->program, drawing->starts[from + 1] - 1) !=
               stage_at_position(drawing->program, drawing->starts[to]);
    int x = x_of(from), y = top_of(from), end_x = x_of(to), end_y = top_of(to);
    int side = end_x > x ? BOX_WIDTH / 2 : -BOX_WIDTH / 2, bottom = y + BOX_HEIGHT;
    int crest = y - TOP / 2 - 2 * (to - from); /* so that longer arcs clear shorter ones */
    fprintf(out, "<path class=\"edge%s%s\" d=\"", to > from + 1 ? " far" : "", cut ? " cut" : "");
    if (y != end_y)
        fprintf(out, "M%d %dC%d %d %d %d %d %d", x, bottom, x, bottom + TOP, end_x, end_y - TOP,
                end_x, end_y);
    else if (to == from + 1)
        fprintf(out, "M%d %dH%d", x + side, y + BOX_HEIGHT / 2, end_x - side);
    else
        fprintf(out, "M%d %dC%d %d %d %d %d %d", x + side / 2, y, x + side, crest, end_x - side,
                crest, end_x - side / 2, y);
    fputs("\"/>\n", out);
}

static void print_box(const Drawing *drawing, int box, FILE *out)
{
    const Program *program = drawing->program;
    const ModelNode *nodes = program->model->nodes;
    int first = drawing->starts[box], last = drawing->starts[box + 1] - 1;
    int stage = stage_at_position(program, first), last_stage = stage_at_position(program, last);
    const char *name = nodes[first].name, *kind = nodes[first].op;
    const char *names = html(name, LONGEST_TEXT);
    if (last > first) {
        name = format("%.*s", prefix_length(name, drawing->grouping.depth), name);
        kind = format("%d nodes", last - first + 1);
        names = format("%s to %s", names, html(nodes[last].name, LONGEST_TEXT));
    }
    int x = x_of(box), y = top_of(box);
    fprintf(out,
            "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"5\" fill=\"%s\">"
            "<title>%s (%s), on stage %d%s</title></rect>\n",
            x - BOX_WIDTH / 2, y, BOX_WIDTH, BOX_HEIGHT, stage_colour(stage), names,
            html(kind, LONGEST_TEXT), stage,
            last_stage == stage ? "" : format(" to %d", last_stage));
    fprintf(out, "<text class=\"mid\" x=\"%d\" y=\"%d\">%s</text>", x, y + 15, html(name, LABEL));
    fprintf(out, "<text class=\"mid small\" x=\"%d\" y=\"%d\">%s</text>\n", x, y + 28,
            html(kind, LABEL + 1));
}

void print_graph_section(const Program *program, FILE *out)
{
    Drawing *drawing = NEW(permanent, Drawing, 1);
    drawing->program = program;
    choose_boxes(drawing);
    find_edges(drawing);
    fprintf(
        out, "<h2>Graph</h2>\n<p>%d nodes%s, coloured by stage. Red edges join two stages.</p>\n",
        program->model->n_nodes,
        drawing->n_boxes < program->model->n_nodes ? format(" in %d boxes", drawing->n_boxes) : "");
    open_drawing(out, "graph", top_of(drawing->n_boxes - 1) + BOX_HEIGHT + 2);
    fputs("<marker id=\"arrow\" markerUnits=\"userSpaceOnUse\" markerWidth=\"7\" "
          "markerHeight=\"8\" refX=\"7\" refY=\"4\" orient=\"auto\">"
          "<path d=\"M0 0L7 4L0 8z\" fill=\"#5b6675\"/></marker>\n",
          out);
    for (int from = 0; from < drawing->n_boxes; from++)
        for (int to = from + 1; to < drawing->n_boxes; to++)
            if (drawing->edges[from][to])
                print_edge(drawing, from, to, out);
    for (int box = 0; box < drawing->n_boxes; box++)
        print_box(drawing, box, out);
    fputs("</svg>\n", out);
}
