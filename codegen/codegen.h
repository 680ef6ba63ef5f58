/* Prints a compiled program. No decisions are made here. */
#ifndef CODEGEN_CODEGEN_H
#define CODEGEN_CODEGEN_H

#include "ir/model.h"

typedef struct Program Program;

/* Writes the stage sources, plan.c, CMakeLists.txt, plan.json and report.html, making the folder
 * if needed. */
void emit_folder(const Program *program, const char *folder);
/* Whether emit_folder would leave the plan, and so the stages, and the weights as they are. */
bool folder_is_current(const Program *program, const char *folder);
/* Ends the compiler if the file is someone else's. */
void check_replaceable(const char *path);
/* A few lines on standard output that say how the model was laid out. */
void emit_summary(const Program *program, const char *folder);

/* Writes a model file of plain nodes, and beside it any weights that came with the model. */
void emit_model_file(const Model *model, const char *path);

#endif
