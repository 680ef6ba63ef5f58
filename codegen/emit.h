/* What the parts of the code generator share. */
#ifndef CODEGEN_EMIT_H
#define CODEGEN_EMIT_H

#include <jansson.h>

#include "ir/ops/ops.h"
#include "ir/program.h"
#include "ir/table.h"

/* In every file that pipecc may replace or remove. */
#define SIGNATURE "Written by pipecc"

/* ---- Text ---- */

/* A string that is written through a stream. It must not move while it is open. */
typedef struct {
    FILE *out;
    char *bytes;
    size_t length;
    int depth;
} Text;

void text_open(Text *text);
const char *text_close(Text *text);
/* One indented line. A brace at its end opens a level, and one at its start closes it. */
void line(Text *text, const char *pattern, ...) __attribute__((format(printf, 2, 3)));
/* `head(arguments)tail`, wrapped as needed. An empty head is taken to be printed apart. */
void call_line(Text *text, const char *head, int count, const char *const *arguments,
               const char *tail);

const char *seconds_text(double seconds); /* 1.50 ms */

/* Takes the reference. */
const char *json_text(json_t *value, size_t flags);

/* ---- Names ---- */

/* A C identifier like the name, that is in neither table; it is then added to the first. */
const char *new_symbol(Table *scope, const Table *other, const char *name);
/* The symbol kept for an object. */
const char **symbol_of(Table *symbols, const void *object);
const char *in_comment(const char *text);
const char *c_scalar(Element element, Scalar value);
/* What goes between an initialiser's braces, which may not be empty. */
const char *c_numbers(int count, const int64_t *values);
const char *message_type(const Task *task, int channel);
/* Declares a struct's member for a value, and keeps its symbol for the object. */
void print_member(Text *text, Table *scope, const char **symbol, const char *name, Type type,
                  bool aligned);

/* ---- Kernels ---- */

/* A pointer that a kernel takes. */
typedef struct {
    const Node *node;
    bool written;
} Parameter;

typedef struct {
    bool takes_frame;
    int n_parameters;
    Parameter *parameters;
    const char *head; /* what comes before the name */
    const char *text; /* all that follows the name; equal for kernels of equal structure */
} KernelCode;

typedef struct KernelPrinter KernelPrinter;

/* All that differs between the targets' sources. The rest is both C and C++. */
typedef struct {
    const char *extension, *includes, *cmake_function;
    const char *frame_parameter, *frame_argument; /* of a kernel that reads the frame's scalars */
    const char *unaliased;                        /* the qualifier of a pointer */
    const char *(*constant)(const char *symbol);  /* a pointer that kernels can read it through */
    void (*print_loops)(KernelPrinter *printer);
    void (*print_launch)(Text *text, const Kernel *kernel, const char *frame, const char *function,
                         int count, const char *const *arguments);
} Backend;

extern const Backend cpu_backend, cuda_backend;
const Backend *backend_of(const Program *program);

KernelCode print_kernel(const Backend *backend, const Step *step, Arena *arena);

/* ---- Files ---- */

typedef struct {
    const char *path;
    const char *text;
    size_t length;        /* of a text that may hold zeros; otherwise 0 */
    const Model *weights; /* in place of a text: its stored tensors, as safetensors */
    const char *draft;
} File;

typedef enum { FILE_ABSENT, FILE_OURS, FILE_FOREIGN } Ownership;

Ownership file_ownership(const char *path);
bool file_is_current(const File *file);
/* They are all in one folder, which is made if needed. */
void replace_files(int count, File *files);
bool has_stored_weights(const Model *model);

#define CONSTANTS_FILE "constants.bin"

/* What the stages' sources leave to plan.c. */
typedef struct {
    Text definitions;
    Text constants; /* the bytes of CONSTANTS_FILE */
} Linked;

const char *print_header(const Program *program);
const char *print_plan_source(const Program *program, uint64_t fingerprint);
const char *print_stage(const Program *program, int stage, Linked *linked);
/* "a to b", or with two pieces "a to b and c to d". */
const char *stage_nodes_text(const Program *program, int stage);
const char *print_plan_json(const Program *program);
#define REPORT_FILE "report.html"
const char *print_report(const Program *program);

/* What one stage calls a group, its struct, and its number in the plan. */
typedef struct {
    const char *name, *type, *index;
} GroupSymbols;

/* One stage's source while it is printed. */
typedef struct {
    const Program *program;
    int stage;
    Linked *linked;
    GroupSymbols *groups;  /* indexed like the program's */
    Table members;         /* from a tensor, a field or a stashed buffer to its symbol */
    Table globals, locals; /* the symbols taken at file scope, and in any routine */
    Table shared;          /* from the text of a kernel or a descriptor to its symbol */
    Table printed, values; /* from a constant's buffer, and from its bytes, to its symbol */
    int n_marks;           /* in the task so far */
    Text types, constants, kernels, descriptors, tables;
} StageSource;

const char *new_global(StageSource *source, const char *name);
void print_types(StageSource *source);
const char *constant_symbol(StageSource *source, const Buffer *buffer, const char *reader);
/* Declares it in `text`, and returns the RtTable's initialiser. */
const char *print_actions(StageSource *source, const char *symbol, Schedule schedule, Text *text);
void print_routine(StageSource *source, const Task *task, const Routine *routine, Text *text);
const char *routine_symbol(const Task *task, Phase phase, bool second);

#endif
