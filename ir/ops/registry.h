/* For messages about an operator that op_find does not know. */
#ifndef IR_OPS_REGISTRY_H
#define IR_OPS_REGISTRY_H

/* As suggestion_text. */
const char *op_suggestion(const char *name);

#endif
