/* report.html: its frame, and the table of stages. It loads and runs nothing. */
#include "codegen/report.h"

#include <string.h>

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1000px;"
    "margin:24px auto;padding:0 16px}\n"
    "h1{font-size:24px;margin:0;overflow-wrap:anywhere}h2{font-size:18px;margin:24px 0 4px}\n"
    "p{margin:4px 0 8px;color:#4a5565}summary{cursor:pointer;margin:10px 0 4px;font-weight:600}\n"
    "table{border-collapse:collapse;width:100%;font-size:14px}\n"
    "th,td{text-align:left;padding:3px 10px;border-bottom:1px solid #e3e7ec}\n"
    "td{overflow-wrap:anywhere}.n{text-align:right;white-space:nowrap;width:1%}\n"
    "svg{display:block;width:100%;font-size:12px;fill:#1c2430}text{pointer-events:none}\n"
    ".mid{text-anchor:middle}.end{text-anchor:end}.small{font-size:10px}\n"
    ".edge{fill:none;stroke:#5b6675;marker-end:url(#arrow)}.far{opacity:.55}\n"
    ".cut{stroke:#c0262d;stroke-width:2}.span{stroke:#fff;stroke-width:.6}\n"
    ".key{margin-right:14px;white-space:nowrap}\n"
    ".key i{display:inline-block;width:11px;height:11px;margin-right:5px;border-radius:2px}\n";

const char *html(const char *text, int most_characters)
{
    text = abridged(text, most_characters);
    char *escaped = NEW(permanent, char, strlen("&#38;") * strlen(text) + 1), *end = escaped;
    for (const char *c = text; *c; c++)
        end += sprintf(end, strchr("&<>\"", *c) ? "&#%d;" : "%c", *c);
    return escaped;
}

void print_key(FILE *out, const char *colour, const char *meaning)
{
    fprintf(out, "<span class=\"key\"><i style=\"background:%s\"></i>%s</span>\n", colour, meaning);
}

void open_drawing(FILE *out, const char *description, int height)
{
    fprintf(out, "<svg role=\"img\" aria-label=\"%s\" viewBox=\"0 0 %d %d\">\n", description,
            PAGE_WIDTH, height);
}

static void print_row(FILE *out, const char *tag, StageRow row, const char *colour)
{
    fputs("<tr>", out);
    for (int i = 0; i < STAGE_COLUMNS; i++)
        fprintf(out, "<%s%s%s>%s</%s>", tag, i < STAGE_COLUMNS - 1 ? " class=\"n\"" : "",
                colour && i == 0 ? format(" style=\"background:%s\"", colour) : "",
                html(row.cells[i], LONGEST_TEXT), tag);
    fputs("</tr>\n", out);
}

static void print_stages(const Program *program, FILE *out)
{
    fputs("<table id=\"stages\">\n", out);
    print_row(out, "th", stage_headings, NULL);
    for (int i = 0; i < count_shown_stages(program, MOST_STAGE_ROWS); i++) {
        int stage = shown_stage(program, MOST_STAGE_ROWS, i);
        print_row(out, "td", stage_row(program, stage), stage_colour(stage));
    }
    const char *unshown = unshown_text(program, MOST_STAGE_ROWS);
    fprintf(out,
            "</table>\n<p>Time, memory and bytes sent are for one process in one step.%s</p>\n",
            unshown ? format(" %s.", unshown) : "");
}

static void print_heading(const Program *program, FILE *out)
{
    const Model *model = program->model;
    const char *name = html(model->name, LONGEST_TEXT), *cluster = model->settings.cluster.path;
    fprintf(out,
            "<!DOCTYPE html>\n<!-- " SIGNATURE ". -->\n<html lang=\"en\">\n<head>\n"
            "<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n"
            "<title>%s</title>\n<style>\n%s</style>\n</head>\n<body>\n<h1>%s</h1>\n",
            name, style, name);
    fprintf(out, "<p>Target %s", program->target->name);
    if (model->loss)
        fprintf(out, ", %s. On %s, %s", schedule_text(program),
                cluster ? format("the machines of %s", html(basename(cluster), LONGEST_TEXT))
                        : "the default machine",
                prediction_text(program));
    fputs(".</p>\n", out);
}

const char *print_report(const Program *program)
{
    Text text;
    text_open(&text);
    print_heading(program, text.out);
    print_stages(program, text.out);
    print_graph_section(program, text.out);
    if (program->model->loss && program->timeline.step_seconds > 0)
        print_timeline_section(program, text.out);
    print_memory_section(program, text.out);
    print_decisions_section(program, text.out);
    fputs("</body>\n</html>\n", text.out);
    return text_close(&text);
}
