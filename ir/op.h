/* An operator: its checks, shape rule, gradient rule and lowering, in one place.
 * Passes switch on an operator's kind, never on a model operator's name. */
#ifndef IR_OP_H
#define IR_OP_H

#include <stdio.h>

#include "ir/graph.h"

typedef struct Builder Builder;
typedef struct Call Call;

typedef enum {
    OP_COMPOSITE, /* made of other operators */
    OP_LEAF,      /* names memory that is already there */
    OP_VIEW,      /* the same memory under other strides */
    OP_MAP,       /* element by element; inputs are scalars or broadcast at equal rank */
    OP_REDUCE,    /* over the axes in ints[0], which are kept with size 1 */
    OP_JOIN,      /* lays its inputs into windows of a new tensor */
    OP_CALL,      /* a function of the runtime */
    OP_STORE,     /* writes its input to lasting memory */
} OpKind;

/* The memory that a leaf names or that a store writes. */
typedef enum {
    IN_TEMPORARY, /* the stash or the scratch space */
    IN_CONSTANT,
    IN_INDEX, /* no memory: the element at offset i is i */
    IN_VALUES,
    IN_NARROW_VALUES,
    IN_SUMS,
    IN_MOMENTS,
    IN_RECEIVED,
    IN_SENT,
    IN_CACHE,
} Home;

/* A map's C expression in a, b and c, for floats and for integers. The same text is compiled into
 * the functions that fold constants, so the two cannot disagree. */
typedef struct {
    const char *real_text, *whole_text;
    float (*real)(float a, float b, float c);
    int64_t (*whole)(int64_t a, int64_t b, int64_t c);
} Formula;

typedef struct {
    const Op *combine;  /* a map of two inputs */
    const char *clause; /* its name in an OpenMP reduction */
    double identity;    /* infinities stand for an integer type's extremes */
} Reduction;

/* What a library call asks of an operand's strides. */
typedef enum {
    LAYOUT_ROW_MAJOR,
    LAYOUT_CHANNELS_LAST,
    LAYOUT_FILTER, /* [O,I,...] stored as [...,I,O] */
    LAYOUT_MATRIX, /* either of the last two axes is contiguous */
    LAYOUT_RUNS,   /* the last axis is contiguous */
    LAYOUT_HEADS,  /* and each run of it starts on 16 bytes */
} Layout;

/* Emitted as function(frame, &descriptor, inputs..., cache, result). */
typedef struct {
    const char *function, *descriptor;
    Layout inputs[6], result;
    bool narrows, only_bf16; /* it can work in bf16, or must */
    bool can_add;            /* to what the result's memory holds */
    /* Prints the descriptor's initialisers. */
    void (*describe)(const Node *node, FILE *out);
    double (*flops)(const Node *node);
    /* Room for a packed copy of input 1, or 0 if the call wants none. */
    int64_t (*packed_floats)(const Node *node);
    bool packs_only_for_reuse;
    /* The call with `map` applied to its result, or NULL if the library has no such epilogue. The
     * map may have a second operand, which the result sees under the strides `spread`. */
    Node *(*absorb)(Builder *b, const Node *call, const Op *map, Node *operand, Strides spread);
} Library;

/* Where a microbatch's rows are in a value: index / inner % rows, along one axis. */
typedef struct {
    int axis; /* or one of the two below */
    int64_t inner;
} Rows;

enum { ROWS_NONE = -1, ROWS_MIXED = -2 };

struct Op {
    const char *name;
    OpKind kind;

    /* For operators that a model may name: one letter to an input. F is f32, I an integer, B bool
     * and A any type; all T share one type, and all N one that is not bool. Inputs after '?' are
     * optional, and '*' repeats the last. */
    const char *signature;
    const char *remark; /* for users: where it departs from ONNX */
    /* Reads attributes, checks shapes and adds nodes. Without it, a map is added as it is. */
    void (*build)(Builder *b, Call *call);

    /* The gradient for one input of y, which may still be broadcast; NULL if none flows. */
    Node *(*grad)(Builder *b, Node *y, Node *dy, int input);
    /* Lowers a composite that stayed whole to be differentiated by its own rule. */
    Node *(*expand)(Builder *b, Node *node);
    /* A simpler node with the same value, or NULL. */
    Node *(*simplify)(Builder *b, const Node *node);
    /* Computes a node whose inputs are constants, where its kind does not say how. */
    void (*fold)(const Node *node, Scalar *values);
    /* Where an input's rows are in the result. Without it they stay, along any axis not reduced. */
    Rows (*rows)(const Node *node, int input, Rows rows, int64_t count);

    const Formula *formula; /* maps */
    bool boolean;           /* the map's result is bool */
    float cost;             /* of the map, in additions beyond the first */
    const Reduction *reduction;
    /* Views: turns the input's access into the view's; false if no strides can express it. */
    bool (*view)(const Node *node, Access *access);
    /* The reverse, for a view that shows each element once. */
    bool (*unview)(const Node *node, Access *access);
    const Library *library;
    Home home;
    bool adds;       /* the store adds to its destination */
    bool pools_rows; /* the model's operator is meant to mix a microbatch's rows */
    bool effect;     /* needed even if nothing reads it */
};

/* The built-in operator of that name, or NULL. */
const Op *op_find(const char *name);
/* The same, or the model's own from its C files. */
const Op *model_operator(const Model *model, const char *name);
/* As suggestion_text, for a name that is neither. */
const char *op_suggestion(const Model *model, const char *name);
/* The index-th operator that a model may name, or NULL past the last. */
const Op *op_at(int index);

static inline bool is_fusible(const Node *node)
{
    OpKind kind = node->op->kind;
    return kind == OP_MAP || kind == OP_REDUCE || kind == OP_STORE;
}

#endif
