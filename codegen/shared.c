/* Prints what a stage shares with plan.c: the groups that it holds, its messages, and its large
 * constants. A stage's source says nothing of the others, so an edit to them leaves it as it is.
 * The numbers of its groups depend on them, and so are left to the linker. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "codegen/emit.h"

enum { VALUES_PER_LINE = 6, MOST_IN_SOURCE = 256 };

const char *print_header(const Program *program)
{
    return format(
        "/* " SIGNATURE ". What every stage needs. */\n%s%s\nextern const RtPlan plan;\n\n"
        "enum { PREPARE, COUNT, FORWARD, BACKWARD, WEIGHTS, NORM, UPDATE, AFTER_STEP, PHASES };\n\n"
        "static inline RtAction action(RtVerb verb, int target, int ahead, int microbatch, "
        "unsigned flags)\n{\n"
        "    RtAction result = {verb, target, ahead, microbatch, flags};\n    return result;\n}\n",
        backend_of(program)->includes,
        program->model->settings.exposes ? "#include \"pipecc_watch.h\"\n" : "");
}

static void print_group(StageSource *source, Table *names, const Group *group)
{
    const char *kind = format("%.*s", (int)strcspn(group->name, "0123456789"), group->name);
    const char *name = new_symbol(names, NULL, kind);
    GroupSymbols own = {name, format("%c%s", toupper((unsigned char)*name), name + 1),
                        new_global(source, format("stage%d.%s", source->stage, name))};
    source->groups[group->index] = own;
    line(&source->linked->definitions, "const int %s = %d;", own.index, group->index);

    Table scope = {.arena = permanent};
    line(&source->types, "extern const int %s;", own.index);
    line(&source->types, "typedef struct {");
    for (int i = 0; i < group->n_tensors; i++) {
        const Tensor *tensor = group->tensors[i];
        print_member(&source->types, &scope, symbol_of(&source->members, tensor), tensor->name,
                     tensor->type, type_bytes(tensor->type) >= ALIGNMENT);
    }
    line(&source->types, "} %s;\n", own.type);
}

static void print_message(StageSource *source, const Task *task, int index)
{
    const Channel *channel = &task->channels[index];
    if (!channel->n_fields || (stage_of(source->program, channel->from) != source->stage &&
                               stage_of(source->program, channel->to) != source->stage))
        return;
    Table scope = {.arena = permanent};
    line(&source->types, "typedef struct {");
    for (int i = 0; i < channel->n_fields; i++) {
        const Field *field = channel->fields[i];
        print_member(&source->types, &scope, symbol_of(&source->members, field), field->name,
                     field->type, true);
    }
    line(&source->types, "} %s;\n", message_type(task, index));
}

void print_types(StageSource *source)
{
    const Program *program = source->program;
    Table names = {.arena = permanent};
    source->groups = NEW(permanent, GroupSymbols, program->n_groups);
    for (int i = 0; i < program->n_groups; i++)
        if (group_is_held(program->groups[i], source->stage))
            print_group(source, &names, program->groups[i]);
    for (const Task *task = program->tasks; task < program->tasks + RT_TASKS; task++)
        for (int i = 0; i < task->n_channels; i++)
            print_message(source, task, i);
}

static const char *print_values(StageSource *source, const Buffer *buffer, const char *symbol)
{
    FILE *out = source->constants.out;
    int64_t count = type_count(buffer->type);
    fprintf(out, "static const %s %s[%" PRId64 "] = {", elements[buffer->type.element].stored,
            symbol, count);
    for (int64_t i = 0; i < count; i++)
        fprintf(out, "%s%s,", i % VALUES_PER_LINE ? " " : "\n    ",
                c_scalar(buffer->type.element, buffer->values[i]));
    fputs("\n};\n\n", out);
    return symbol;
}

/* The assembler takes the bytes from a file, so the binary still needs nothing beside it. */
static const char *link_values(StageSource *source, const Buffer *buffer, const char *name,
                               const char *bytes)
{
    Linked *linked = source->linked;
    /* The capital keeps it apart from the symbols that a model's names give. */
    const char *symbol = format("Stage%d_%s", source->stage, name);
    int64_t size = type_bytes(buffer->type);
    fprintf(source->constants.out, "extern const %s %s[%" PRId64 "];\n\n",
            elements[buffer->type.element].stored, symbol, type_count(buffer->type));
    fprintf(linked->definitions.out,
            "__asm__(\".pushsection .rodata; .balign %d; .globl %s\\n\"\n"
            "        \"%s: .incbin \\\"" CONSTANTS_FILE "\\\", %ld, %" PRId64 "; .popsection\");\n",
            ALIGNMENT, symbol, symbol, ftell(linked->constants.out), size);
    fwrite(bytes, 1, (size_t)size, linked->constants.out);
    return symbol;
}

const char *constant_symbol(StageSource *source, const Buffer *buffer, const char *reader)
{
    if (*symbol_of(&source->printed, buffer))
        return *symbol_of(&source->printed, buffer);
    /* The element, and then the values as they are in memory: a scalar's first bytes. */
    size_t width = (size_t)elements[buffer->type.element].bytes;
    int64_t count = type_count(buffer->type);
    char *key = NEW(permanent, char, 1 + type_bytes(buffer->type)), *end = key;
    *end++ = (char)buffer->type.element;
    for (int64_t i = 0; i < count; i++)
        end = mempcpy(end, &buffer->values[i], width);
    const char **symbol = (const char **)table_slot(&source->values, key, (size_t)(end - key));
    if (!*symbol) {
        /* Not the buffer's name, which may be that of an equal constant in another stage. */
        const char *name = new_global(source, format("%s.values", reader));
        *symbol = count > MOST_IN_SOURCE ? link_values(source, buffer, name, key + 1)
                                         : print_values(source, buffer, name);
    }
    return *symbol_of(&source->printed, buffer) = *symbol;
}
