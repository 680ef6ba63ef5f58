/* Takes the input all the way to a folder of stages, since most checks of a graph are the passes'.
 */
#ifndef TESTS_FUZZ_COMPILE_H
#define TESTS_FUZZ_COMPILE_H

#include "codegen/codegen.h"
#include "frontend/model_file.h"
#include "passes/passes.h"
#include "tests/fuzz/harness.h"

enum { MOST_COMPILED = 300 }; /* nodes or microbatches: more take long, and rightly */

static inline void compile_input(void)
{
    Overrides flags = {.settings.recompute = N_RECOMPUTE_MODES, .keys = json_object()};
    Model *model = read_model_file(fuzz_file, &flags);
    const Settings *settings = &model->settings;
    if (model->n_nodes <= MOST_COMPILED && settings->batch / settings->microbatch <= MOST_COMPILED)
        emit_folder(compile(model, NULL), "stages");
}

#endif
