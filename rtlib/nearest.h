/* Finds the known name that is nearest to a misspelt one. It is all here and allocates nothing, so
 * that the compiler, the launcher and the runtime can share it. */
#ifndef RTLIB_NEAREST_H
#define RTLIB_NEAREST_H

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { RT_LONGEST_COMPARED = 128 };

/* Start with only `word` set. `nearest` stays NULL until a candidate comes close. */
typedef struct {
    const char *word, *nearest;
    int distance;
} RtNearest;

typedef struct {
    char text[2 * RT_LONGEST_COMPARED];
} RtHint;

static inline int rt_letters_differ(char a, char b)
{
    return tolower((unsigned char)a) != tolower((unsigned char)b);
}

/* Counts insertions, deletions, replacements and swaps of neighbours, whatever the case. */
static inline int rt_edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int rows[3][RT_LONGEST_COMPARED + 1];
    for (int i = 0; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            int best = above[j - 1] + rt_letters_differ(a[i - 1], b[j - 1]);
            best = above[j] < best ? above[j] + 1 : best;
            best = row[j - 1] < best ? row[j - 1] + 1 : best;
            if (i > 1 && j > 1 && two_above[j - 2] < best &&
                !rt_letters_differ(a[i - 1], b[j - 2]) && !rt_letters_differ(a[i - 2], b[j - 1]))
                best = two_above[j - 2] + 1;
            row[j] = best;
        }
    }
    return rows[a_length % 3][b_length];
}

/* The candidate is not copied. */
static inline void rt_nearest_consider(RtNearest *search, const char *candidate)
{
    int word_length = (int)strnlen(search->word, RT_LONGEST_COMPARED);
    int length = (int)strnlen(candidate, RT_LONGEST_COMPARED);
    int furthest = search->nearest ? search->distance - 1 : 1 + word_length / 4;
    if (length > word_length + furthest || word_length > length + furthest)
        return;
    int distance = rt_edit_distance(search->word, word_length, candidate, length);
    if (distance <= furthest) {
        search->nearest = candidate;
        search->distance = distance;
    }
}

/* "; did you mean 'x'?", or "" if nothing came close. */
static inline RtHint rt_nearest_hint(const RtNearest *search)
{
    RtHint hint = {""};
    if (search->nearest)
        snprintf(hint.text, sizeof hint.text, "; did you mean '%.200s'?", search->nearest);
    return hint;
}

#endif
