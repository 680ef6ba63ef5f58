/* The file is a signature and then the command's words, each of which ends in a zero. */
#include "frontend/recipe.h"

#include <stdlib.h>

#include "codegen/codegen.h"
#include "codegen/emit.h"
#include "passes/passes.h"

#define RECIPE_FILE "recipe.bin"

void save_recipe(const Options *options)
{
    Text text;
    text_open(&text);
    fprintf(text.out, SIGNATURE "%c", '\0');
    for (int i = 0; i < options->recipe.count; i++)
        fprintf(text.out, "%s%c", options->recipe.items[i], '\0');
    File file = {format("%s/" RECIPE_FILE, options->folder), .text = text_close(&text)};
    file.length = text.length;
    replace_files(1, &file);
}

Model *read_model_again(const char *folder)
{
    const char *path = format("%s/" RECIPE_FILE, folder);
    FILE *file = fopen(path, "re");
    if (!file)
        fail(path,
             "cannot read it: %m" NOTE "this needs a folder made by 'pipecc MODEL -o FOLDER'");
    Words words = {0};
    char *word = NULL;
    size_t room = 0;
    for (bool signature = true; getdelim(&word, &room, '\0', file) > 0; signature = false)
        if (!signature)
            add_word(&words, word);
    free(word);
    fclose(file);
    if (!words.count)
        fail(path, "it names no model; compile the model again");
    add_word(&words, format("-o=%s", folder));
    Options *options = NEW(permanent, Options, 1);
    *options = options_parse(words.count, words.items);
    if (options->command != COMMAND_COMPILE)
        fail(path, "it names no model; compile the model again");
    return read_model_file(options->model, &options->overrides);
}

Program *compile_again(const char *folder)
{
    Program *program = compile(read_model_again(folder), NULL);
    if (!folder_is_current(program, folder))
        fail(folder,
             "%s or pipecc has changed since these stages were compiled" NOTE
             "compile the model again",
             program->model->path);
    return program;
}
