/* Remembers choices made by timing, so that later runs make the same ones and get the same bits.
 * They are lines of pipecc/choices.txt in the user's cache folder, which may be deleted at any
 * time. Lines are only appended, so processes that race agree if each follows the earliest. */
#ifndef RTLIB_CUDA_CALLS_CHOICES_H
#define RTLIB_CUDA_CALLS_CHOICES_H

/* Whether a choice made now would be remembered. */
bool rt_choices_writable(void);
/* The question is one line, and the choice is not negative. */
void rt_choices_append(const char *question, int choice);
/* The choice that comes after `skipped` others for the question, or RT_NONE. */
int rt_choices_find(const char *question, int skipped);

#endif
