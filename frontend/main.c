/* The pipecc command: compiles a model, runs a compiled one, or does both. */
#include <stdio.h>
#include <string.h>

#include "codegen/codegen.h"
#include "frontend/model_file.h"
#include "frontend/onnx/onnx.h"
#include "frontend/options.h"
#include "frontend/profile.h"
#include "frontend/recipe.h"
#include "frontend/verify.h"
#include "ir/op.h"
#include "passes/passes.h"
#include "rtlib/launch.h"

static void print_inputs(const char *signature)
{
    static const char letters[] = "FIBATN";
    static const char *const words[] = {"f32", "integer", "bool", "any", "T", "N"};
    for (const char *letter = signature; *letter; letter++) {
        const char *known = strchr(letters, *letter);
        if (known)
            printf("%s%s%s", letter > signature ? ", " : "", words[known - letters],
                   memchr(signature, '?', (size_t)(letter - signature)) ? "?" : "");
        if (*letter == '*')
            fputs(", ...", stdout);
    }
}

static void list_operators(void)
{
    for (int i = 0; op_at(i); i++) {
        printf("%-27s ", op_at(i)->name);
        print_inputs(op_at(i)->signature);
        printf("%s%s\n", op_at(i)->remark ? "\t" : "", op_at(i)->remark ? op_at(i)->remark : "");
    }
    for (int i = 0; onnx_resolved_operator(i); i++)
        if (!op_find(onnx_resolved_operator(i)))
            printf("%-27s \tOnly in ONNX files.\n", onnx_resolved_operator(i));
}

static void compile_model(const Options *options)
{
    Model *model = read_model_file(options->model, &options->overrides);
    const Program *program = compile(model, options->dump);
    emit_folder(program, options->folder);
    save_recipe(options);
    if (!model->settings.dumps_dot) /* which goes straight to dot */
        emit_summary(program, options->folder);
    fflush(stdout); /* so that it comes before what the stages print */
}

int main(int argc, char **argv)
{
    static Options options; /* it lasts to the end, with the JSON that it holds */
    options = options_parse(argc - 1, argv + 1);
    if (options.command == COMMAND_OPERATORS) {
        list_operators();
        return 0;
    }
    if (options.command == COMMAND_CONVERT) {
        emit_model_file(read_model_file(options.model, &options.overrides), options.folder);
        return 0;
    }
    if (options.command == COMMAND_PROFILE)
        return profile_model(&options);
    if (options.command == COMMAND_VERIFY)
        return verify_folder(&options);
    if (options.command != COMMAND_RUN)
        compile_model(&options);
    if (options.command == COMMAND_COMPILE)
        return 0;
    if (options.debug)
        return run_with_checks(&options);
    return rt_launch(options.folder, options.run_words.count, options.run_words.items);
}
