/* What the passes need to know of where the stages will run. */
#ifndef IR_TARGET_H
#define IR_TARGET_H

#include "ir/ops/ops.h"

typedef struct {
    const char *name;
    Layout filter;      /* how its convolutions want their filters */
    bool packs_weights; /* its calls take a cache */
    bool has_epilogues; /* a product can add its bias and rectify */
    bool has_tf32;
    bool sums_in_trees; /* so a long sum is off by only a few roundings */
    bool has_streams;   /* two steps can run at once */
    bool pads_rows;     /* its products are slow unless each row starts on 16 bytes */
    /* The function that does a call in bf16, or NULL if the call is to stay in float32. */
    const char *(*bf16_function)(const Node *call);
    /* One call of its library that does the attention, or NULL if there is none that can. */
    Node *(*attend)(Builder *b, const Settings *settings, const Attention *a);
} Target;

extern const Target targets[N_TARGETS];

/* The runtime's function for a call whose precision has been chosen. */
const char *call_function(const Target *target, const Node *call);

#endif
