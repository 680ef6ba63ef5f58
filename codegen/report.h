/* The sections of report.html. Each has a bounded size, however large the model or the layout. */
#ifndef CODEGEN_REPORT_H
#define CODEGEN_REPORT_H

#include "codegen/summary.h"
#include "ir/picture.h"

enum {
    PAGE_WIDTH = 1000, /* of every drawing, in its own units */
    MOST_STAGE_ROWS = 24,
    LONGEST_TEXT = 240,
};

/* Safe as the text of an element. Everything that comes from the model goes through it. */
const char *html(const char *text, int most_characters);
/* An entry of a legend. */
void print_key(FILE *out, const char *colour, const char *meaning);
void open_drawing(FILE *out, const char *description, int height);

void print_graph_section(const Program *program, FILE *out);
void print_timeline_section(const Program *program, FILE *out);
void print_memory_section(const Program *program, FILE *out);
void print_decisions_section(const Program *program, FILE *out);

#endif
