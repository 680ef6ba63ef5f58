/* Makes an operator of each function in a model's `sources`. A function is judged only when a node
 * or another function uses it, so a file may also hold a `main` that tests them. */
#include <stdlib.h>
#include <string.h>

#include "frontend/c/function.h"
#include "frontend/json.h"
#include "frontend/reader.h"
#include "ir/call.h"

static void refuse_namesake(const Function *function)
{
    if (function->namesake)
        fail(function->namesake->syntax->place, "%s is defined twice" NOTE "it is also at %s",
             quoted(function->op.name), function->syntax->place);
}

Function *find_function(const Function *caller, const char *name)
{
    Function *function = table_get(caller->own_file, name);
    if (function)
        return function;
    function = table_get(caller->all_files, name);
    if (!function || function->syntax->kind == SYNTAX_STATIC_FUNCTION)
        return NULL;
    refuse_namesake(function);
    return function;
}

Function *gradient_override(const Function *function, int parameter)
{
    const Syntax *declared = function->syntax->parts[parameter];
    Function *named =
        find_function(function, format("%s_grad_%s", function->op.name, declared->text));
    Function *plain =
        parameter ? NULL : find_function(function, format("%s_grad", function->op.name));
    if (named && plain)
        fail(named->syntax->place, "%s already gives the gradient of %s", quoted(plain->op.name),
             quoted(declared->text));
    return named ? named : plain;
}

static bool takes_and_returns_floats(const Function *function)
{
    bool floats = function->syntax->element == F32;
    for (int i = 0; i < parameter_count(function); i++)
        floats &= function->syntax->parts[i]->element == F32;
    return floats;
}

static void function_build(Builder *b, Call *call)
{
    Function *function = (Function *)call->op;
    const Syntax *syntax = function->syntax, *body = function_body(function);
    refuse_namesake(function);
    if (op_find(syntax->text))
        fail_in_c(b, syntax,
                  format("%s is a built-in operator; give the function another name",
                         quoted(syntax->text)));
    if (body->kind == SYNTAX_REFUSED)
        fail_in_c(b, body, body->text);
    if (!takes_and_returns_floats(function))
        fail_in_c(b, syntax,
                  format("%s must take and return floats to be an operator", quoted(syntax->text)));
    call->outputs[0] = evaluate_function(b, function, call->node->n_inputs, call->inputs);
}

/* A function that cannot be an operator takes any inputs, so that its own fault is the one named.
 */
static const char *signature_of(const Function *function)
{
    if (function_body(function)->kind == SYNTAX_REFUSED || !takes_and_returns_floats(function))
        return "?A*";
    int count = parameter_count(function);
    return memset(NEW(permanent, char, count + 1), 'F', (size_t)count);
}

/* Two files may include one header, and a static function gives way to one that is not. */
static void add_operator(Model *model, Function *function)
{
    Function *earlier = table_get(&model->operators, function->op.name);
    bool rivals = earlier && earlier->syntax->kind == function->syntax->kind;
    if (rivals && strcmp(earlier->syntax->place, function->syntax->place) != 0)
        earlier->namesake = function;
    if (!earlier || (!rivals && function->syntax->kind == SYNTAX_FUNCTION))
        table_set(&model->operators, function->op.name, function);
}

void read_sources(Model *model, const json_t *root)
{
    const json_t *list = optional_list(model->path, root, "sources");
    model->operators.arena = permanent;
    model->n_sources = (int)json_array_size(list);
    model->sources = read_names(model->path, "sources", list);
    for (int i = 0; i < model->n_sources; i++) {
        const char *path = model->sources[i] = path_beside(model->path, model->sources[i]);
        Table *own_file = arena_copy(permanent, &(Table){.arena = permanent}, 1, sizeof(Table));
        for (const Syntax **syntax = parse_c_file(model->path, path); *syntax; syntax++) {
            Function *function = NEW(permanent, Function, 1);
            *function = (Function){.syntax = *syntax, own_file, &model->operators};
            function->op = (Op){.name = (*syntax)->text,
                                .signature = signature_of(function),
                                .build = function_build};
            table_set(own_file, function->op.name, function);
            add_operator(model, function);
        }
    }
}
