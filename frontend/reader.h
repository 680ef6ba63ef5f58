/* What the parts of the model-file reader share. */
#ifndef FRONTEND_READER_H
#define FRONTEND_READER_H

#include <jansson.h>

#include "frontend/model_file.h"
#include "ir/table.h"

/* The parameters under one prefix are buffers that follow those under another. */
typedef struct {
    const char *prefix, *source_prefix;
    double decay;
} Average;

/* A parameter or buffer, with what is needed to judge a second declaration of it. */
typedef struct {
    Tensor tensor;
    const char *place;
    const char *source; /* what it is a moving average of, or NULL */
    double decay;
} Declaration;

typedef struct {
    int count;
    ModelNode *items;
} NodeList;

typedef struct {
    Model *model;
    json_t *blocks;
    Table tensors;  /* name to Declaration */
    Table calls;    /* name to the name of the call's last node */
    NodeList nodes; /* the list being read */
    size_t expanded_bytes;
} Reader;

/* The file's top level, or one call of a block. */
typedef struct Scope Scope;
struct Scope {
    Reader *reader;
    const char *place;
    const char *name;   /* goes before the names of nodes and values */
    const char *prefix; /* goes before the names of parameters and buffers */

    /* All zero at the top level, where names mean themselves. */
    const Scope *caller;
    json_t *block, *arguments;
    Table values;  /* local name to ModelOperand, for those defined so far */
    Table outputs; /* local name to the caller's name for it */
    const Average *average;
};

/* model_file.c */
void add_note(Model *model, const char *note);
/* The path of a file that another names relative to itself. */
const char *path_beside(const char *path, const char *name);

/* c/sources.c */
void read_sources(Model *model, const json_t *root);

/* weights.c */
/* Takes starting values from a safetensors file, for the tensors that have none stored. */
void read_weights(Model *model, const char *path);

/* parameter_rules.c */
/* A pattern is as in a shell, and also matches all under it: `a.b` matches `a.b.weight`. */
bool name_matches(const char *pattern, const char *name);
void apply_freezing(Model *model, int n_rules, const FreezeRule *rules);
void apply_parameter_groups(Model *model);

/* scope.c */

/* Fails if the model would have too many nodes, or its calls would add too much text. */
void check_expansion(const char *place, double nodes, double bytes);
/* Counts text that calls add to the model, and fails once there is too much. */
void scope_spend(const Scope *scope, size_t bytes);
/* "outer.inner", or whichever of them is not empty. */
const char *scope_join(const Scope *scope, const char *outer, const char *inner);
void scope_bind(Scope *scope, const char *place, const char *local, ModelOperand operand);
/* Defines a value, and returns its name in the model. */
const char *scope_define(Scope *scope, const char *place, const char *local);
/* Reads the `inputs` of a node or a call. */
ModelOperand *scope_read_inputs(const Scope *scope, const char *place, const json_t *list);

/* declarations.c */

void read_inputs(const Scope *top, json_t *root);
/* Reads the `parameters`, `buffers` and `constants` of the file or of a block. */
void read_declarations(Scope *scope, json_t *holder);

/* nodes.c */

/* Appends to the reader's current list. */
void read_nodes(Scope *scope, json_t *holder, const char *key);
void add_node(Reader *reader, ModelNode node);

/* blocks.c */

void check_blocks(const Reader *reader);
void expand_call(Scope *caller, const char *place, json_t *entry);

/* average.c */

const Average *read_average(const Scope *caller, const char *place, json_t *call,
                            const char *prefix);
/* Appends the nodes that update each moving average. */
void add_average_updates(Reader *reader);

#endif
