#include "runtime/run/folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/weights/format.h"

#define EVENTS_PATTERN "events.out.tfevents.*.dlc"

bool folder_name(RunFolder *folder, const char *path, Error *error) {
    *folder = (RunFolder){.path = path};
    return (folder->last = allocate_text(error, "%s/" LAST_CHECKPOINT_NAME, path)) &&
           (folder->best = allocate_text(error, "%s/best.safetensors", path)) &&
           (folder->displaced_best = allocate_text(error, "%s/.best.displaced", path)) &&
           (folder->log_path = allocate_text(error, "%s/" LOG_NAME, path)) &&
           (folder->new_last = allocate_text(error, "%s/" LAST_CHECKPOINT_NAME ".new", path)) &&
           (folder->old_log = allocate_text(error, "%s/.log.replaced", path)) &&
           (folder->page = allocate_text(error, "%s/curves.html", path)) &&
           (folder->events =
                allocate_text(error, "%s/events.out.tfevents.%lld.%d.dlc", path, (long long)time(NULL), getpid()));
}

static bool holds_run(const RunFolder *folder) {
    struct stat log;
    return file_exists(folder->last) || file_exists(folder->best) ||
           (stat(folder->log_path, &log) == 0 && log.st_size > 0);
}

bool folder_open(RunFolder *folder, FolderMode mode, Error *error) {
    const char *path = folder->path;
    bool is_new = !file_exists(path);
    if (!make_folders(path, error))
        return false;
    if (!(folder->log = fopen(folder->log_path, "a+e")))
        return FAIL_ERRNO(error, "cannot write %s", folder->log_path);
    if (flock(fileno(folder->log), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return FAIL(error, "%s is in use by another run, which holds its lock; choose another --out", path);
    if (mode == FOLDER_NEW && holds_run(folder))
        return FAIL(error,
                    "%s already holds a run: go on with --resume, replace it with --overwrite, or choose another --out",
                    path);
    if (mode == FOLDER_RESUME && !file_exists(folder->last) && file_exists(folder->best))
        return FAIL(error,
                    "cannot resume: %s is missing, and starting again would replace %s\n  To start a new run from "
                    "those weights, use --weights %s with another --out.",
                    folder->last, folder->best, folder->best);
    folder->is_new = is_new;
    AtomicFile trial;
    bool is_writable = atomic_file_open(&trial, folder->last, error);
    atomic_file_discard(&trial);
    return is_writable;
}

void folder_close(RunFolder *folder) {
    if (folder->is_new && !file_exists(folder->events) && unlink(folder->log_path) == 0)
        rmdir(folder->path);
    if (folder->log)
        fclose(folder->log);
    free(folder->last);
    free(folder->best);
    free(folder->displaced_best);
    free(folder->log_path);
    free(folder->new_last);
    free(folder->old_log);
    free(folder->replaced);
    free(folder->page);
    free(folder->events);
    *folder = (RunFolder){0};
}

bool folder_list_files(const RunFolder *folder, FileSet *files, Error *error) {
    return file_set_add(files, folder->last, error) && file_set_add(files, folder->best, error) &&
           file_set_add(files, folder->log_path, error) && file_set_add(files, folder->page, error) &&
           file_set_add_matching(files, folder->path, RUN_WEIGHTS_PATTERN, error) &&
           file_set_add_matching(files, folder->path, EVENTS_PATTERN, error);
}

bool folder_clear_events(const RunFolder *folder, Error *error) {
    return remove_matching(folder->path, EVENTS_PATTERN, error);
}

// The step of best.safetensors if it comes from a closing validation, and otherwise 0.
static int64_t closing_step(const RunFolder *folder) {
    Safetensors file;
    Error ignored;
    const char *mark = safetensors_open(&file, folder->best, &ignored) ? safetensors_metadata(&file, KEY_RUN) : NULL;
    int64_t step = mark && strcmp(mark, CLOSING_MARK) == 0 ? stored_step(&file) : 0;
    safetensors_close(&file);
    return step;
}

bool folder_set_best_aside(const RunFolder *folder, Error *error) {
    if (!file_exists(folder->best) || closing_step(folder))
        return true;
    // A second name leaves best.safetensors in place meanwhile, but not every file system has them.
    return remove_file(folder->displaced_best, error) &&
           (link(folder->best, folder->displaced_best) == 0 || move_file(folder->best, folder->displaced_best, error));
}

const char *folder_regular_best(const RunFolder *folder) {
    return file_exists(folder->best) && !closing_step(folder) ? folder->best : folder->displaced_best;
}

static bool keep_closing_best(const RunFolder *folder, int64_t step, FILE *messages, Error *error) {
    char *name = allocate_text(error, "%s/best-step-%lld.safetensors", folder->path, (long long)step);
    bool ok = name && move_file(folder->best, name, error);
    if (ok)
        note(messages, "the weights of the closing validation at step %lld are now in %s", (long long)step, name);
    free(name);
    return ok;
}

bool folder_restore_best(const RunFolder *folder, FILE *messages, Error *error) {
    int64_t closing = closing_step(folder);
    if (closing && !keep_closing_best(folder, closing, messages, error))
        return false;
    if (file_exists(folder->displaced_best) && !file_exists(folder->best))
        return move_file(folder->displaced_best, folder->best, error);
    return remove_file(folder->displaced_best, error);
}
