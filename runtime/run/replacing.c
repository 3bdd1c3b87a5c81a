#include "runtime/run/replacing.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/file.h"

static bool note_weights(void *found, UNUSED const char *path, UNUSED Error *error) {
    *(bool *)found = true;
    return true;
}

// The log is copied rather than renamed, because it carries the folder's lock.
bool replacing_begin(RunFolder *folder, Error *error) {
    bool has_weights = false;
    if (!visit_matching(folder->path, RUN_WEIGHTS_PATTERN, note_weights, &has_weights, error))
        return false;
    if (!has_weights)
        return true;
    AtomicFile copy;
    folder->holds_old_run = atomic_file_open(&copy, folder->old_log, error) &&
                            ((fseek(folder->log, 0, SEEK_SET) == 0 && copy_stream(folder->log, copy.stream)) ||
                             FAIL_ERRNO(error, "cannot copy %s to %s", folder->log_path, folder->old_log)) &&
                            atomic_file_commit(&copy, error);
    atomic_file_discard(&copy);
    return folder->holds_old_run;
}

const char *checkpoint_path(const RunFolder *folder) {
    return folder->holds_old_run ? folder->new_last : folder->last;
}

static bool make_replaced_folder(RunFolder *folder, Error *error) {
    for (int number = 1; !folder->replaced || file_exists(folder->replaced); number++) {
        free(folder->replaced);
        if (!(folder->replaced = allocate_text(error, "%s/replaced-%d", folder->path, number)))
            return false;
    }
    return make_folders(folder->replaced, error);
}

static bool move_to_replaced(const RunFolder *folder, const char *path, const char *name, Error *error) {
    char *target = allocate_text(error, "%s/%s", folder->replaced, name);
    bool ok = target && move_file(path, target, error);
    free(target);
    return ok;
}

static bool move_weights(void *folder, const char *path, Error *error) {
    return move_to_replaced(folder, path, strrchr(path, '/') + 1, error);
}

bool replacing_switch(RunFolder *folder, Error *error) {
    if (!folder->holds_old_run)
        return true;
    if (!make_replaced_folder(folder, error))
        return false;
    folder->holds_old_run = false;
    return visit_matching(folder->path, RUN_WEIGHTS_PATTERN, move_weights, folder, error) &&
           move_to_replaced(folder, folder->old_log, LOG_NAME, error) &&
           move_file(folder->new_last, folder->last, error);
}

bool replacing_finish(RunFolder *folder, Error *error) {
    if (!folder->replaced)
        return true;
    if (!remove_matching(folder->replaced, RUN_WEIGHTS_PATTERN, error) ||
        !remove_matching(folder->replaced, LOG_NAME, error))
        return false;
    rmdir(folder->replaced); // it stays if the user has put something there
    free(folder->replaced);
    folder->replaced = NULL;
    return true;
}

bool replacing_undo(RunFolder *folder, Error *error) {
    FILE *copy = fopen(folder->old_log, "re");
    if (!copy)
        return true;
    bool ok = (fseek(folder->log, 0, SEEK_SET) == 0 && ftruncate(fileno(folder->log), 0) == 0 &&
               copy_stream(copy, folder->log)) ||
              FAIL_ERRNO(error, "cannot copy %s to %s", folder->old_log, folder->log_path);
    fclose(copy);
    folder->holds_old_run = false;
    return ok && remove_file(folder->old_log, error) && remove_file(folder->new_last, error);
}
