/* Attention as one call of a target's library, which never stores the scores. */
#ifndef IR_OPS_ATTENTION_H
#define IR_OPS_ATTENTION_H

#include "ir/ops/ops.h"

/* The first inputs of the operator, and of the calls. */
enum { QUERY, KEY, VALUE };

static const int64_t swap_heads_and_positions[] = {0, 2, 1, 3};

Node *attend_on_cpu(Builder *b, const Settings *settings, const Attention *a);
Node *attend_on_cuda(Builder *b, const Settings *settings, const Attention *a);

#endif
