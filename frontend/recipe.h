/* A folder of stages remembers the command that compiled it, so that --debug and `pipecc verify`
 * can compile the same model again with checks. */
#ifndef FRONTEND_RECIPE_H
#define FRONTEND_RECIPE_H

#include "frontend/options.h"
#include "ir/program.h"

void save_recipe(const Options *options);
/* As the folder's command read it. */
Model *read_model_again(const char *folder);
/* Ends the command unless the result is what the folder holds. */
Program *compile_again(const char *folder);

#endif
