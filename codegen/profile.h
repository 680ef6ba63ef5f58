/* The files of `pipecc profile`: the data that it makes up, and the times that it finds. */
#ifndef CODEGEN_PROFILE_H
#define CODEGEN_PROFILE_H

#include <stdio.h>

#include "ir/program.h"

/* One batch, as safetensors. */
void emit_made_up_data(const Model *model, const char *path);
/* Turns the tally of a run into a description of this machine, and sums it up for the user. */
void emit_profile(const Program *program, FILE *tally, const char *path);

#endif
