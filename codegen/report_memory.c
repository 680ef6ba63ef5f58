/* Draws a bar for each stage, divided by what its memory goes to. */
#include "codegen/report.h"
#include "ir/footprint.h"

enum { BAR_LEFT = 76, BAR_WIDTH = 840, BAR_HEIGHT = 18, BAR_PITCH = 24 };

static const struct {
    const char *name, *colour;
} uses[N_MEMORY_USES] = {{"weights", "#3f6fb0"},           {"gradients", "#8fb4e0"},
                         {"optimizer", "#8a72bd"},         {"stash", "#ee9b3a"},
                         {"scratch and cache", "#a5adb8"}, {"messages", "#58a970"}};

static void print_bar(const Program *program, int stage, int y, double scale, FILE *out)
{
    Footprint footprint = stage_footprint(program, main_task(program), stage);
    const int64_t *bytes = footprint.bytes;
    double x = BAR_LEFT;
    fprintf(out, "<text x=\"0\" y=\"%d\">stage %d</text>\n", y + 13, stage);
    for (int use = 0; use < N_MEMORY_USES; use++) {
        if (bytes[use] <= 0)
            continue;
        fprintf(out,
                "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\">"
                "<title>%s: %s</title></rect>\n",
                x, y, (double)bytes[use] * scale, BAR_HEIGHT, uses[use].colour, uses[use].name,
                bytes_text(bytes[use]));
        x += (double)bytes[use] * scale;
    }
    fprintf(out, "<text x=\"%.1f\" y=\"%d\">%s</text>\n", x + 6, y + 13,
            bytes_text(main_task(program)->workers[stage].peak_bytes));
}

void print_memory_section(const Program *program, FILE *out)
{
    int count = count_shown_stages(program, MOST_STAGE_ROWS);
    int64_t limit = program->model->settings.memory, most = 1;
    for (int stage = 0; stage < program->n_stages; stage++)
        most = MAX(most, main_task(program)->workers[stage].peak_bytes);
    fputs("<h2>Memory of each process</h2>\n<p>", out);
    for (int use = 0; use < N_MEMORY_USES; use++)
        print_key(out, uses[use].colour, uses[use].name);
    fprintf(out, "%s</p>\n", limit ? format("The limit is %s.", bytes_text(limit)) : "");
    open_drawing(out, "memory", count * BAR_PITCH);
    for (int i = 0; i < count; i++)
        print_bar(program, shown_stage(program, MOST_STAGE_ROWS, i), i * BAR_PITCH,
                  BAR_WIDTH / (double)most, out);
    fputs("</svg>\n", out);
}
