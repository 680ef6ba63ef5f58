/* Writes the folder of stages. */
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "codegen/codegen.h"
#include "codegen/emit.h"
#include "codegen/marks.h"
#include "rtlib/profile.h"

static const char *print_cmake(const Program *program)
{
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        fail("pipecc", "cannot find its own folder: %m");
    Text text;
    text_open(&text);
    fprintf(text.out,
            "# " SIGNATURE ".\ncmake_minimum_required(VERSION 3.20)\nproject(stages C)\n"
            "find_package(pipecc REQUIRED HINTS [==[%s]==])\n%s(",
            dirname(self), backend_of(program)->cmake_function);
    for (int i = 0; i < program->n_stages; i++)
        fprintf(text.out, "%sstage%d", i ? " " : "", i);
    fputs(")\n", text.out);
    return text_close(&text);
}

static void remove_stages_from(const char *folder, int first, const Backend *backend)
{
    for (int stage = first;; stage++) {
        const char *path = format("%s/stage%d.%s", folder, stage, backend->extension);
        if (file_ownership(path) != FILE_OURS)
            return;
        unlink(path);
        unlink(format("%s/build/stage%d", folder, stage));
    }
}

void emit_folder(const Program *program, const char *folder)
{
    const Backend *backend = backend_of(program);
    int count = 0;
    File *files = NEW(permanent, File, program->n_stages + 7);
    Table members = {.arena = permanent};
    files[count++] = (File){.path = "plan.h", .text = print_plan_header(program, &members)};
    for (int stage = 0; stage < program->n_stages; stage++)
        files[count++] = (File){.path = format("stage%d.%s", stage, backend->extension),
                                .text = print_stage(program, stage, &members)};
    uint64_t fingerprint = 0;
    for (int i = 0; i < count; i++)
        fingerprint = fingerprint * 31 + hash_bytes(files[i].text, strlen(files[i].text));
    files[count++] = (File){.path = "plan.c", .text = print_plan_source(program, fingerprint)};
    files[count++] = (File){.path = RT_MARKS_FILE, .text = print_marks(program, fingerprint)};
    files[count++] = (File){.path = "CMakeLists.txt", .text = print_cmake(program)};
    files[count++] = (File){.path = "plan.json", .text = print_plan_json(program)};
    files[count++] = (File){.path = REPORT_PAGE, .text = print_page(program)};

    const char *initial = format("%s/" RT_INITIAL_WEIGHTS, folder);
    if (has_stored_weights(program->model))
        files[count++] = (File){.path = RT_INITIAL_WEIGHTS, .weights = program->model};
    for (int i = 0; i < count; i++)
        files[i].path = format("%s/%s", folder, files[i].path);
    replace_files(count, files);
    if (!has_stored_weights(program->model) && file_ownership(initial) == FILE_OURS)
        unlink(initial);
    remove_stages_from(folder, program->n_stages, backend);
    remove_stages_from(folder, 0, backend == &cpu_backend ? &cuda_backend : &cpu_backend);
}
