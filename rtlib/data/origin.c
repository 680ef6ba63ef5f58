/* Takes a value of --data apart. Names and paths may hold '=', ',' and ':' themselves, so a split
 * counts only if the model has that input, or the disk that path. */
#include "rtlib/data/origin.h"

#include <dirent.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "rtlib/nearest.h"

/* The longest input name that the text starts with, followed by `mark`. Moves past both. */
static int take_input(const RtPlan *plan, const char **text, char mark)
{
    int found = RT_NONE;
    const char *start = *text;
    for (int i = 0; i < plan->n_inputs; i++) {
        size_t length = strlen(plan->inputs[i].name);
        if (strncmp(start, plan->inputs[i].name, length) == 0 && start[length] == mark &&
            start + length >= *text) {
            found = i;
            *text = start + length + 1;
        }
    }
    return found;
}

static const char *take_names(const RtPlan *plan, const char *text, RtOrigin *origin)
{
    const char *rest = text;
    origin->next = RT_NONE;
    origin->input = take_input(plan, &rest, '=');
    if (origin->input != RT_NONE)
        return rest;
    int first = take_input(plan, &rest, ',');
    origin->next = first == RT_NONE ? RT_NONE : take_input(plan, &rest, '=');
    origin->input = origin->next == RT_NONE ? RT_NONE : first;
    return origin->next == RT_NONE ? text : rest;
}

static void add_path(RtOrigin *origin, char *path)
{
    origin->paths = rt_grow(origin->paths, origin->n_paths, sizeof *origin->paths);
    origin->paths[origin->n_paths++] = path;
}

static bool is_shard(const RtOrigin *origin, const char *name)
{
    const char *ending = strrchr(name, '.');
    return name[0] != '.' && ending &&
           (strcasecmp(ending, ".safetensors") == 0 || strcasecmp(ending, ".npz") == 0 ||
            strcasecmp(ending, ".npy") == 0 || (origin->key && strcasecmp(ending, ".bin") == 0));
}

static void add_folder(RtOrigin *origin, const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        rt_fail("%s: cannot read it: %m", path);
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (is_shard(origin, entry->d_name))
            add_path(origin, rt_print("%s%s%s", path, slash, entry->d_name));
    closedir(folder);
    if (origin->n_paths == 0)
        rt_fail("%s: this folder has no .safetensors, .npz or .npy files\n"
                "  note: give .bin files of tokens as NAME,LABELS=FOLDER:uint16",
                path);
}

static void add_matches(RtOrigin *origin, const char *path)
{
    struct stat status;
    glob_t matches;
    if (stat(path, &status) == 0) {
        if (S_ISDIR(status.st_mode))
            add_folder(origin, path);
        else
            add_path(origin, rt_print("%s", path));
    } else if (strpbrk(path, "*?[") && glob(path, GLOB_NOSORT, NULL, &matches) == 0) {
        for (size_t i = 0; i < matches.gl_pathc; i++)
            add_path(origin, rt_print("%s", matches.gl_pathv[i]));
        globfree(&matches);
    }
}

/* A suggestion for a word that names no input, and a note that lists them. */
static RtText inputs_note(const RtPlan *plan, const char *word)
{
    RtNearest search = {.word = word};
    for (int i = 0; i < plan->n_inputs; i++)
        rt_nearest_consider(&search, plan->inputs[i].name);
    RtText note = {""};
    rt_text_append(&note, "%s\n  note: its inputs are", rt_nearest_hint(&search).text);
    for (int i = 0; i < plan->n_inputs; i++)
        rt_text_append(&note, "%s '%s'", i ? "," : "", plan->inputs[i].name);
    return note;
}

[[noreturn]] static void fail_unmatched(const RtPlan *plan, const RtOrigin *origin,
                                        const char *path)
{
    if (origin->input == RT_NONE && strchr(path, '=')) {
        const char *rest = path;
        take_input(plan, &rest, ',');
        RtText word = {""};
        rt_text_append(&word, "%.*s", (int)strcspn(rest, ",="), rest);
        rt_fail("%s: there is no such file, and the model has no input '%s'%s", path, word.text,
                inputs_note(plan, word.text).text);
    }
    struct stat status;
    stat(path, &status); /* for its errno */
    rt_fail("%s: cannot read it: %m%s", path,
            strcmp(path, "-") == 0 ? "\n  note: for standard input, give '--data -' with no name"
            : path[0] == '~'       ? "\n  note: a shell may not expand '~' here; write $HOME"
                                   : "");
}

static int compare_paths(const void *one, const void *other)
{
    return strverscmp(*(char *const *)one, *(char *const *)other);
}

RtOrigin rt_origin_parse(const RtPlan *plan, const char *text)
{
    RtOrigin origin = {0};
    const char *path = take_names(plan, text, &origin);
    add_matches(&origin, path);
    for (const char *colon = strchr(path, ':');
         colon && origin.n_paths == 0 && origin.input != RT_NONE; colon = strchr(colon + 1, ':')) {
        char *before = rt_print("%.*s", (int)(colon - path), path);
        origin.key = colon + 1;
        add_matches(&origin, before);
        free(before);
    }
    if (origin.n_paths == 0)
        fail_unmatched(plan, &origin, path);
    qsort(origin.paths, origin.n_paths, sizeof *origin.paths, compare_paths);
    return origin;
}

void rt_origin_free(RtOrigin *origin)
{
    for (int i = 0; i < origin->n_paths; i++)
        free(origin->paths[i]);
    free(origin->paths);
}

int rt_origin_input_of(const RtPlan *plan, const char *path)
{
    const char *name = basename(path), *dot = strrchr(name, '.');
    RtText stem = {""};
    rt_text_append(&stem, "%.*s", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
    int found = RT_NONE;
    size_t longest = 0;
    for (int i = 0; i < plan->n_inputs; i++) {
        size_t length = strlen(plan->inputs[i].name);
        if (length > longest && strncmp(stem.text, plan->inputs[i].name, length) == 0 &&
            !stem.text[length + strspn(stem.text + length, "-_.0123456789")]) {
            found = i;
            longest = length;
        }
    }
    if (found == RT_NONE)
        rt_fail("%s: give it as NAME=FILE, since the model has no input '%s'%s", path, stem.text,
                inputs_note(plan, stem.text).text);
    return found;
}
