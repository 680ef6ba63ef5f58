/* Paths of output files. A symbolic link is followed, so that the file it names is replaced. */
#include "rtlib/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "rtlib/control.h"
#include "rtlib/data.h"

#define SUFFIX ".safetensors"

RtPath rt_files_join(const char *folder, const char *name)
{
    RtPath path;
    size_t length = strlen(folder);
    const char *slash = length == 0 || folder[length - 1] == '/' ? "" : "/";
    if (snprintf(path.text, sizeof path.text, "%s%s%s", folder, slash, name) >= PATH_MAX)
        rt_fail("%s%s%s: the path is too long", folder, slash, name);
    return path;
}

static RtPath folder_of(RtPath path)
{
    return rt_files_join("", dirname(path.text));
}

/* The one spelling of a path, whose last part need not exist. */
static RtPath resolve(const char *path)
{
    RtPath given = rt_files_join("", path), resolved;
    if (realpath(path, resolved.text))
        return resolved;
    if (errno != ENOENT || path[strlen(path) - 1] == '/' ||
        !realpath(folder_of(given).text, resolved.text))
        rt_fail("%s: cannot write it: %m", path);
    return rt_files_join(resolved.text, basename(given.text));
}

/* Devices do not count: several outputs may well go to a terminal. */
static bool same_file(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static void check_spares(const char *flag, const char *path, const char *input_flag, bool is_input)
{
    if (is_input)
        rt_fail("%s: %s would overwrite the file that %s reads; choose another name", path, flag,
                input_flag);
}

static void check_spares_data(const RtPlan *plan, const char *flag, const char *path,
                              const char *data_flag, const RtWords *sources)
{
    for (int i = 0; i < sources->count; i++)
        check_spares(flag, path, data_flag, rt_data_uses(plan, sources->items[i], path));
}

void rt_files_check_writable(const char *writer, const char *path, bool streamed)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && (streamed ? S_ISDIR(status.st_mode) : !S_ISREG(status.st_mode)))
        rt_fail("%s: is %s, but %s needs a file", path,
                S_ISDIR(status.st_mode) ? "a folder" : "a device or a pipe", writer);
    if (exists && access(path, W_OK) != 0)
        rt_fail("%s: cannot write it: %m", path);
    if (!exists || !streamed) {
        RtPath trial = rt_files_temporary(path);
        rt_files_discard(&trial);
    }
}

typedef struct {
    const char *flag, *path; /* no path if the run does not write it */
    bool streamed;           /* written in place, and not replaced as a whole */
} Output;

static void check_output(const RtPlan *plan, const RtOptions *options, const Output *output)
{
    const char *flag = output->flag, *path = output->path;
    if (!path)
        return;
    check_spares_data(plan, flag, path, "--data", &options->data);
    check_spares_data(plan, flag, path, "--eval-data", &options->eval_data);
    check_spares(flag, path, "--init", options->init && same_file(path, options->init));
    rt_files_check_writable(flag, path, output->streamed);
}

/* Devices and pipes do not count here either. */
static void check_apart(const Output *one, const Output *other)
{
    struct stat status;
    if (!one->path || !other->path || (stat(one->path, &status) == 0 && !S_ISREG(status.st_mode)))
        return;
    if (same_file(one->path, other->path) ||
        strcmp(resolve(one->path).text, resolve(other->path).text) == 0)
        rt_fail("%s: %s and %s name the same file", one->path, one->flag, other->flag);
}

void rt_files_check(const RtPlan *plan, const RtOptions *options, const char *folder)
{
    /* First, since the other files may well go into it. */
    if (options->checkpoint && !rt_files_make_folder(options->checkpoint))
        rt_fail("%s: cannot write checkpoints there: %m", options->checkpoint);
    bool saves = !options->predict, saves_best = saves && options->eval_every;
    RtPath save = {""}, best = {""};
    if (saves)
        save = options->save ? rt_files_join("", options->save)
                             : rt_files_new_name(folder, "weights", false);
    if (saves_best)
        best = rt_files_best(options, folder, false);
    const Output outputs[] = {
        {"--predict", options->predict, false},
        {"--log", options->log, true},
        {"--trace", options->trace, true},
        {"--save", saves ? save.text : NULL, false},
        {"--save-best", saves_best ? best.text : NULL, false},
    };
    for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++) {
        check_output(plan, options, &outputs[i]);
        for (size_t earlier = 0; earlier < i; earlier++)
            check_apart(&outputs[earlier], &outputs[i]);
    }
}

RtPath rt_files_new_name(const char *folder, const char *stem, bool reserve)
{
    for (int number = 1;; number++) {
        RtText name = {""};
        rt_text_append(&name, "%s-%d" SUFFIX, stem, number);
        RtPath path = rt_files_join(folder, name.text);
        struct stat status;
        if (lstat(path.text, &status) == 0)
            continue;
        if (!reserve || mknod(path.text, S_IFREG | 0666, 0) == 0 || errno != EEXIST)
            return path;
    }
}

RtPath rt_files_best(const RtOptions *options, const char *folder, bool reserve)
{
    if (options->save_best)
        return rt_files_join("", options->save_best);
    if (!options->save)
        return rt_files_new_name(folder, "best", reserve);
    int stem = strlen(options->save), suffix = strlen(SUFFIX);
    if (stem > suffix && strcmp(options->save + stem - suffix, SUFFIX) == 0)
        stem -= suffix;
    RtPath path;
    if (snprintf(path.text, sizeof path.text, "%.*s.best" SUFFIX, stem, options->save) >= PATH_MAX)
        rt_fail("%s: the path is too long", options->save);
    return path;
}

bool rt_files_make_folder(const char *path)
{
    RtPath part = rt_files_join(path, "");
    for (char *slash = part.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(part.text, F_OK) != 0 &&
            (mkdir(part.text, 0777) == 0 ? !rt_files_sync_folder(folder_of(part).text)
                                         : errno != EEXIST))
            return false;
        *slash = '/';
    }
    return access(part.text, F_OK) == 0; /* with its last slash, which no plain file takes */
}

/* Makes its names durable, where the file system can. */
bool rt_files_sync_folder(const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno == EACCES;
    bool synced = fsync(folder) == 0 || errno == EINVAL;
    close(folder);
    return synced;
}

/* A replacement stays private until it takes the mode of the file that it replaces. A new file gets
 * its mode from the umask, which cannot be read without changing it under other threads. */
RtPath rt_files_temporary(const char *path)
{
    uint64_t number;
    RtText name = {""};
    if (getrandom(&number, sizeof number, 0) < 0)
        rt_fail("%s: cannot write it: %m", path);
    rt_text_append(&name, ".pipecc-%016" PRIx64, number);
    RtPath temporary = rt_files_join(folder_of(resolve(path)).text, name.text);
    mode_t mode = access(path, F_OK) == 0 ? 0600 : 0666;
    int descriptor = open(temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0)
        rt_fail("%s: cannot write it: %m", path);
    rt_control_set_temporary(temporary.text);
    close(descriptor);
    return temporary;
}

void rt_files_commit(const RtPath *temporary, const char *path)
{
    RtPath target = resolve(path);
    struct stat replaced;
    if (stat(target.text, &replaced) == 0)
        chmod(temporary->text, replaced.st_mode & 0777);
    if (rename(temporary->text, target.text) != 0)
        rt_fail("%s: cannot write it: %m", path);
    rt_control_set_temporary("");
    if (!rt_files_sync_folder(folder_of(target).text))
        rt_fail("%s: cannot write it: %m", path);
}

void rt_files_discard(const RtPath *temporary)
{
    unlink(temporary->text);
    rt_control_set_temporary("");
}
