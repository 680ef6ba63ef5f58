/* Prints a stage's source: its kernels, its routines, and the tables that run them. */
#include <inttypes.h>

#include "codegen/emit.h"

const Backend *backend_of(const Program *program)
{
    static const Backend *const backends[N_TARGETS] = {[TARGET_CPU] = &cpu_backend,
                                                       [TARGET_CUDA] = &cuda_backend};
    return backends[program->model->settings.target];
}

static void print_stash(StageSource *source, const Piece *piece, bool second, Text *text)
{
    if (!piece->n_stashed)
        return;
    Table scope = {.arena = permanent};
    line(text, "/* What the backward of one microbatch needs of its forward. */");
    line(text, "typedef struct {");
    for (int i = 0; i < piece->n_stashed; i++) {
        const Buffer *buffer = piece->stashed[i];
        print_member(text, &scope, symbol_of(&source->members, buffer), buffer->name, buffer->type,
                     true);
    }
    line(text, "} %sStash;\n", second ? "Second" : "");
}

static const char *index_text(int index)
{
    return index == RT_NONE ? "RT_NONE" : format("%d", index);
}

static bool is_printed(const Program *program, const Task *task, const Routine *routine)
{
    Phase last = task->kind != RT_TRAIN      ? PHASE_FORWARD
                 : program->schedule->splits ? PHASE_WEIGHTS
                                             : PHASE_BACKWARD;
    return routine_is_used(routine) || (routine->phase >= PHASE_FORWARD && routine->phase <= last);
}

/* Prints its stash and its routines, and lists it and them. */
static void print_piece(StageSource *source, const Task *task, int index, Text *text,
                        Text *routines, Text *pieces)
{
    const Program *program = source->program;
    const Piece *piece = &task->pieces[index];
    bool second = index >= program->n_stages;
    print_stash(source, piece, second, text);
    for (const Routine *routine = piece->routines; routine < piece->routines + N_PHASES;
         routine++) {
        bool printed = is_printed(program, task, routine),
             stashes = task->kind == RT_TRAIN && is_of_microbatch(routine->phase);
        if (printed)
            print_routine(source, task, routine, text);
        line(routines, "    {\"%s%s\", %s, %s, %s, %s},", second ? "second " : "",
             phase_names[routine->phase],
             printed ? routine_symbol(task, routine->phase, second) : "NULL",
             index_text(stashes ? second : RT_NONE), index_text(routine->receives),
             index_text(routine->sends));
    }
    line(pieces, "    {.stash_bytes = %" PRId64 ", .stash_slots = %d, .kept_messages = %d},",
         piece->stash_bytes, piece->stash_slots, piece->kept_messages);
}

static void print_task(StageSource *source, const Program *program, const Task *task, int stage,
                       Text *text, Text *summary)
{
    const Worker *worker = &task->workers[stage];
    const char *name = task_names[task->kind];
    int n_pieces = pieces_per_stage(program->schedule);
    line(text, "/* ---- To %s ---- */\n", name);
    source->n_marks = 0;
    Text routines, pieces;
    text_open(&routines);
    text_open(&pieces);
    for (int which = 0; which < n_pieces; which++)
        print_piece(source, task, piece_in(program, stage, which), text, &routines, &pieces);
    fprintf(text->out,
            "/* name, function, piece, channel in, channel out */\nstatic const RtRoutine "
            "%s_routines[] = {\n%s};\n\n",
            name, text_close(&routines));
    fprintf(text->out, "static const RtPiece %s_pieces[] = {\n%s};\n\n", name, text_close(&pieces));
    const char *preparation =
        print_actions(source, format("%s_preparation", name), worker->preparation, text);
    const char *survey = print_actions(source, format("%s_survey", name), worker->survey, text);
    const char *table = print_actions(source, format("%s_table", name), worker->schedule, text);

    line(summary, "/* %s */ {", name);
    line(summary, ".n_routines = %sPHASES, .routines = %s_routines,", n_pieces > 1 ? "2 * " : "",
         name);
    line(summary, ".n_pieces = %d, .pieces = %s_pieces,", n_pieces, name);
    line(summary, ".scratch_bytes = %" PRId64 ", .cache_bytes = %" PRId64 ",",
         worker->scratch_bytes, worker->cache_bytes);
    line(summary, ".preparation = %s, .survey = %s, .table = %s,", preparation, survey, table);
    if (task->kind == RT_TRAIN)
        line(summary, ".before_update = %d,", worker->before_update);
    line(summary, "},");
}

static void reserve_symbols(StageSource *source, const Program *program)
{
    static const char *const own[] = {"plan", "action", "fill_tables", "this_stage", "watched"};
    for (int i = 0; i < LENGTH(own); i++)
        table_set(&source->globals, own[i], NEW(permanent, int, 1));
    for (const Task *task = program->tasks; task < program->tasks + RT_TASKS; task++) {
        for (int i = 0; i < 2 * N_PHASES; i++)
            table_set(&source->globals, routine_symbol(task, i % N_PHASES, i >= N_PHASES),
                      NEW(permanent, int, 1));
        static const char *const arrays[] = {"routines", "pieces", "preparation", "survey",
                                             "table"};
        for (int i = 0; i < LENGTH(arrays); i++)
            table_set(&source->globals, format("%s_%s", task_names[task->kind], arrays[i]),
                      NEW(permanent, int, 1));
    }
}

const char *stage_nodes_text(const Program *program, int stage)
{
    const ModelNode *nodes = program->model->nodes;
    const char *text = "";
    for (int which = 0; which < pieces_per_stage(program->schedule); which++) {
        Extent extent = program->extents[piece_in(program, stage, which)];
        if (extent.first < extent.end)
            text =
                format("%s%s%s to %s", text, *text ? " and " : "",
                       printable(nodes[extent.first].name), printable(nodes[extent.end - 1].name));
    }
    return *text ? text : "no nodes";
}

static void print_title(const Program *program, int index, Text *text)
{
    line(text, "/* " SIGNATURE ". Stage %d of %d of %s: %s.", index, program->n_stages,
         in_comment(program->model->name), in_comment(stage_nodes_text(program, index)));
    line(text, " * Schedule %s. Replicas: %d. */", program->schedule->name,
         program->stages[index].replicas);
    line(text, "#include \"plan.h\"\n");
}

const char *print_stage(const Program *program, int stage, Linked *linked)
{
    StageSource source = {program,
                          stage,
                          linked,
                          .members.arena = permanent,
                          .values.arena = permanent,
                          .globals.arena = permanent,
                          .locals.arena = permanent,
                          .shared.arena = permanent,
                          .printed.arena = permanent};
    reserve_symbols(&source, program);
    Text tasks, summary, file;
    Text *parts[] = {
        &source.types,  &source.constants, &source.descriptors, &source.kernels, &tasks,
        &source.tables, &summary};
    for (int i = 0; i < LENGTH(parts); i++)
        text_open(parts[i]);
    print_types(&source);
    line(&source.tables, "/* verb, target, steps ahead, microbatch, flags */");
    line(&source.tables, "static void fill_tables(void)");
    line(&source.tables, "{");
    line(&source.tables, "RtAction *next;");
    line(&summary, "static const RtStage this_stage = {");
    line(&summary, ".plan = &plan,");
    line(&summary, ".index = %d,", stage);
    line(&summary, ".programs = {");
    for (const Task *task = program->tasks; task < program->tasks + RT_TASKS; task++)
        if (task->available)
            print_task(&source, program, task, stage, &tasks, &summary);
        else
            line(&summary, "/* %s */ {.n_routines = 0},", task_names[task->kind]);
    line(&summary, "},");
    line(&summary, "};\n");
    fputc('\n', source.descriptors.out);
    line(&source.tables, "}\n");

    text_open(&file);
    print_title(program, stage, &file);
    for (int i = 0; i < LENGTH(parts); i++)
        fputs(text_close(parts[i]), file.out);
    fputs(
        "const RtStage *rt_this_stage(void)\n{\n    fill_tables();\n    return &this_stage;\n}\n\n"
        "int main(int argc, char **argv)\n{\n    return rt_main(rt_this_stage(), argc, argv);\n}\n",
        file.out);
    return text_close(&file);
}
