/* Takes the input all the way to a folder of stages, since most checks of a graph are the passes'.
 */
#ifndef TESTS_FUZZ_COMPILE_H
#define TESTS_FUZZ_COMPILE_H

#include "codegen/codegen.h"
#include "frontend/model_file.h"
#include "passes/passes.h"
#include "tests/fuzz/harness.h"

enum { MOST_COMPILED = 300 }; /* nodes or microbatches: more take long, and rightly */
enum { PRINTED_ONE_IN = 4 };  /* printing takes most of the time, and checks nothing */

static inline void compile_input(size_t size)
{
    Overrides flags = {.settings.recompute = N_RECOMPUTE_MODES, .keys = json_object()};
    Model *model = read_model_file(fuzz_file, &flags);
    const Settings *settings = &model->settings;
    if (model->n_nodes > MOST_COMPILED || settings->batch / settings->microbatch > MOST_COMPILED)
        return;
    const Program *program = compile(model, NULL);
    if (size % PRINTED_ONE_IN == 0)
        emit_folder(program, "stages");
}

#endif
