/* Runs a reader on one input after another, each as if in a new process. A refusal is a good end;
 * a crash, a hang, a sanitizer's report or an internal fault is a finding. */
#ifndef TESTS_FUZZ_HARNESS_H
#define TESTS_FUZZ_HARNESS_H

#include <stddef.h>
#include <stdint.h>

/* Each target defines these. The input is also in a file of that name, in the current folder. */
extern const char fuzz_file[];
void fuzz_read(const char *bytes, size_t size);

#endif
