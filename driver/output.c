#include "driver/output.h"

#include "common/base/file.h"
#include "common/weights/safetensors.h"
#include "support/path.h"

#include <sys/stat.h>

static bool is_file(const char *path, const struct stat *file) {
    struct stat other;
    return path && stat(path, &other) == 0 && other.st_dev == file->st_dev && other.st_ino == file->st_ino;
}

// Whether the file is the index or the config.json that --weights leads to. Its shards are known by their contents.
static bool describes_weights(const struct stat *file, const Model *model, const char *weights) {
    return is_file(path_sibling(model->arena, weights, "config.json"), file) ||
           is_file(arena_format(model->arena, "%s/config.json", weights), file) ||
           is_file(arena_format(model->arena, "%s/model.safetensors.index.json", weights), file);
}

static bool is_input(const struct stat *file, const Model *model, const Options *options) {
    FOR_EACH (source, model->files)
        if (is_file((*source)->path, file))
            return true;
    FOR_EACH (path, model->text_files)
        if (is_file(*path, file))
            return true;
    FOR_EACH (path, options->weights)
        if (is_file(*path, file) || describes_weights(file, model, *path))
            return true;
    return is_file("/proc/self/exe", file);
}

static bool holds_weights(const char *path) {
    Safetensors file;
    Error ignored;
    bool is_safetensors = safetensors_open(&file, path, &ignored);
    safetensors_close(&file);
    return is_safetensors;
}

static bool report_failure(const Error *error) {
    report(SEVERITY_ERROR, (Location){0}, "%s", error->message);
    return false;
}

static bool is_writable(const char *path, const Model *model, const Options *options, Error *error) {
    struct stat existing;
    if (stat(path, &existing) == 0) {
        if (is_input(&existing, model, options))
            return FAIL(error, "will not write %s, which is one of the inputs", path);
        if (S_ISDIR(existing.st_mode))
            return FAIL(error, "cannot write %s: it is a folder", path);
        if (!S_ISREG(existing.st_mode))
            return true; // opening a pipe to try it would end its reader
        if (holds_weights(path))
            return FAIL(error, "will not write %s, which holds weights", path);
    }
    if (has_suffix(path, ".dl"))
        return FAIL(error, "will not write %s, which is named like a model file", path);
    AtomicFile trial = {0};
    bool opened = atomic_file_open(&trial, path, error);
    atomic_file_discard(&trial);
    return opened;
}

bool output_check(const char *path, const Model *model, const Options *options) {
    Error error;
    return is_writable(path, model, options, &error) || report_failure(&error);
}

// Whoever may read the file may run it.
static bool allow_running(const AtomicFile *file) {
    struct stat status;
    int descriptor = fileno(file->stream);
    return fstat(descriptor, &status) == 0 && fchmod(descriptor, status.st_mode | (status.st_mode & 0444) >> 2) == 0;
}

bool output_write(const char *path, const Text *contents, bool executable) {
    Error error;
    AtomicFile file = {0};
    if (!atomic_file_open(&file, path, &error))
        return report_failure(&error);
    if (executable && file.draft_path && !allow_running(&file)) {
        error_format_errno(&error, "cannot make %s executable", path);
        atomic_file_discard(&file);
        return report_failure(&error);
    }
    fwrite(contents->bytes, 1, contents->length, file.stream);
    return atomic_file_commit(&file, &error) || report_failure(&error);
}
