/* Messages for the user. The first error is fatal, so no pass returns a status. */
#ifndef IR_DIAGNOSTIC_H
#define IR_DIAGNOSTIC_H

#include "ir/table.h"
#include "rtlib/nearest.h"

/* Prints "PLACE: error: ..." and exits with status 1. Further lines start with NOTE. */
[[noreturn]] void fail(const char *place, const char *pattern, ...)
    __attribute__((format(printf, 2, 3)));
void warn(const char *place, const char *pattern, ...) __attribute__((format(printf, 2, 3)));

#define NOTE "\n  note: "

/* For what no input should be able to cause. */
#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : fail("pipecc", "internal fault at %s:%d: %s", __func__, __LINE__, #condition))

/* The text with control characters escaped, so that it stays on one line. */
const char *printable(const char *text);
/* The same, between single quotes. */
const char *quoted(const char *text);
/* As a literal of C. */
const char *c_string(const char *text);
/* As one word of a command that a message offers. */
const char *shell_word(const char *text);

/* Finds the candidate nearest to a misspelt word. */
typedef RtNearest Suggestion;

void suggestion_consider(Suggestion *suggestion, const char *candidate);
void suggestion_consider_keys(Suggestion *suggestion, const Table *table);
/* "; did you mean 'x'?", or "" if nothing came close. */
const char *suggestion_text(const Suggestion *suggestion);

#endif
