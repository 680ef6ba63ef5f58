/* Writes the folder of stages. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "codegen/archive.h"
#include "codegen/codegen.h"
#include "codegen/emit.h"
#include "codegen/marks.h"
#include "rtlib/host.h"
#include "rtlib/measure/profile.h"
#include "rtlib/version.h"

static void print_runtime_search(FILE *out, const Settings *settings)
{
    char self[PATH_MAX];
    if (!rt_executable_folder(self))
        fail("pipecc", "cannot find its own folder: %m");
    bool cpu = settings->target == TARGET_CPU;
    fprintf(out,
            "set(PIPECC_BF16 %s)\n"
            "find_package(pipecc " PIPECC_VERSION " EXACT QUIET CONFIG HINTS [==[%s]==])\n"
            "if(NOT pipecc_FOUND) # then the runtime is built from the sources that came along\n"
            "    set(PIPECC_CPU %s)\n"
            "    file(MD5 ${PROJECT_SOURCE_DIR}/" ARCHIVE_FILE " digest)\n"
            "    file(ARCHIVE_EXTRACT INPUT ${PROJECT_SOURCE_DIR}/" ARCHIVE_FILE
            " DESTINATION runtime-${digest})\n"
            "    include(${PROJECT_BINARY_DIR}/runtime-${digest}/cmake/carried/Use.cmake)\n"
            "endif()\n",
            cpu && settings->precision == PRECISION_BF16 ? "ON" : "OFF", self, cpu ? "ON" : "OFF");
}

static const char *print_cmake(const Program *program, bool has_constants)
{
    Text text;
    text_open(&text);
    fputs("# " SIGNATURE ".\ncmake_minimum_required(VERSION 4.4)\nproject(stages C)\n", text.out);
    print_runtime_search(text.out, &program->model->settings);
    if (has_constants) /* to where the assembler looks */
        fputs("configure_file(" CONSTANTS_FILE " " CONSTANTS_FILE " COPYONLY)\n", text.out);
    fprintf(text.out, "%s(", backend_of(program)->cmake_function);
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

/* Returns how many there are. */
static int list_files(const Program *program, const char *folder, File **listed)
{
    const Backend *backend = backend_of(program);
    int count = 0;
    File *files = NULL;
    Linked linked;
    text_open(&linked.definitions);
    text_open(&linked.constants);
    fputs(SIGNATURE, linked.constants.out);
    PUSH(permanent, files, count, (File){"plan.h", .text = print_header(program)});
    for (int stage = 0; stage < program->n_stages; stage++)
        PUSH(permanent, files, count,
             (File){format("stage%d.%s", stage, backend->extension),
                    .text = print_stage(program, stage, &linked)});
    const char *definitions = text_close(&linked.definitions);
    File constants = {CONSTANTS_FILE, .text = text_close(&linked.constants)};
    constants.length = linked.constants.length;
    bool has_constants = constants.length > strlen(SIGNATURE);

    uint64_t fingerprint =
        hash_bytes(constants.text, constants.length) ^ hash_bytes(definitions, strlen(definitions));
    for (int i = 0; i < count; i++)
        fingerprint = fingerprint * 31 + hash_bytes(files[i].text, strlen(files[i].text));
    const File others[] = {
        {"plan.c", .text = format("%s\n%s", print_plan_source(program, fingerprint), definitions)},
        {RT_MARKS_FILE, .text = print_marks(program, fingerprint)},
        {"CMakeLists.txt", .text = print_cmake(program, has_constants)},
        runtime_archive(),
        {"plan.json", .text = print_plan_json(program)},
        {REPORT_FILE, .text = print_report(program)}};
    for (int i = 0; i < LENGTH(others); i++)
        PUSH(permanent, files, count, others[i]);
    if (has_constants)
        PUSH(permanent, files, count, constants);
    if (has_stored_weights(program->model))
        PUSH(permanent, files, count, (File){RT_INITIAL_WEIGHTS, .weights = program->model});
    for (int i = 0; i < count; i++)
        files[i].path = format("%s/%s", folder, files[i].path);
    *listed = files;
    return count;
}

static const File *find_file(int count, const File *files, const char *name)
{
    for (int i = 0; i < count; i++)
        if (strcmp(strrchr(files[i].path, '/') + 1, name) == 0)
            return &files[i];
    return NULL;
}

bool folder_is_current(const Program *program, const char *folder)
{
    File *files;
    int count = list_files(program, folder, &files);
    const File *weights = find_file(count, files, RT_INITIAL_WEIGHTS);
    return file_is_current(find_file(count, files, "plan.c")) &&
           (!weights || file_is_current(weights));
}

void emit_folder(const Program *program, const char *folder)
{
    const Backend *backend = backend_of(program);
    File *files;
    int count = list_files(program, folder, &files);
    replace_files(count, files);
    for (const char *const *name = (const char *[]){CONSTANTS_FILE, RT_INITIAL_WEIGHTS, NULL};
         *name; name++) {
        const char *path = format("%s/%s", folder, *name);
        if (!find_file(count, files, *name) && file_ownership(path) == FILE_OURS)
            unlink(path);
    }
    remove_stages_from(folder, program->n_stages, backend);
    remove_stages_from(folder, 0, backend == &cpu_backend ? &cuda_backend : &cpu_backend);
}
