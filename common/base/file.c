#include "common/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

// The length of the part of a path that ends with its last slash.
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

// A draft always has the same name, so killed writers leave at most one behind. The lock keeps live ones apart.
static bool open_draft(AtomicFile *file, Error *error) {
    int folder = folder_length(file->path);
    char *draft = allocate_text(error, "%.*s.%s.partial", folder, file->path, file->path + folder);
    if (!draft)
        return false;
    int descriptor = open(draft, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        error_format(error, "cannot write %s: another process is writing it", file->path);
    else if (descriptor < 0 || ftruncate(descriptor, 0) != 0 || !(file->stream = fdopen(descriptor, "w+")))
        error_format_errno(error, "cannot write %s", file->path);
    if (file->stream) {
        file->draft_path = draft;
        return true;
    }
    if (descriptor >= 0)
        close(descriptor);
    free(draft);
    return false;
}

bool atomic_file_open(AtomicFile *file, const char *path, Error *error) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool is_special = exists && !S_ISREG(status.st_mode);
    // A link keeps pointing where it did: the file behind it is the one replaced.
    *file = (AtomicFile){.path = exists && !is_special ? realpath(path, NULL) : strdup(path)};
    if (file->path && is_special)
        file->stream = fopen(path, "we");
    if (!file->path || (is_special && !file->stream))
        error_format_errno(error, "cannot write %s", path);
    else if (is_special || open_draft(file, error))
        return true;
    atomic_file_discard(file);
    return false;
}

bool atomic_file_open_standard(AtomicFile *file, Error *error) {
    int descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    *file = (AtomicFile){.path = strdup("standard output")};
    if (descriptor >= 0 && file->path && (file->stream = fdopen(descriptor, "w")))
        return true;
    error_format_errno(error, "cannot write standard output");
    if (descriptor >= 0)
        close(descriptor);
    atomic_file_discard(file);
    return false;
}

// Makes a rename outlast a power cut, on the file systems that can.
static void sync_folder_of(const char *path) {
    char *folder = folder_length(path) ? strndup(path, folder_length(path)) : strdup(".");
    int descriptor = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
    free(folder);
}

bool atomic_file_commit(AtomicFile *file, Error *error) {
    bool ok = fflush(file->stream) == 0 && !ferror(file->stream);
    if (ok && file->draft_path)
        ok = fsync(fileno(file->stream)) == 0 && rename(file->draft_path, file->path) == 0;
    if (!ok) {
        error_format_errno(error, "cannot write %s", file->path);
    } else if (file->draft_path) {
        sync_folder_of(file->path);
        free(file->draft_path);
        file->draft_path = NULL;
    }
    atomic_file_discard(file);
    return ok;
}

void atomic_file_discard(AtomicFile *file) {
    if (file->draft_path)
        unlink(file->draft_path);
    if (file->stream)
        fclose(file->stream);
    free(file->draft_path);
    free(file->path);
    *file = (AtomicFile){0};
}

bool read_exactly(int descriptor, int64_t offset, void *target, int64_t bytes, const char *path, Error *error) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t count = pread(descriptor, (char *)target + done, bytes - done, offset + done);
        if (count == 0)
            return FAIL(error, "%s is cut short: it ends before byte %lld", path, (long long)offset + bytes);
        if (count < 0 && errno != EINTR)
            return FAIL_ERRNO(error, "cannot read %s", path);
        done += count > 0 ? count : 0;
    }
    return true;
}

bool copy_stream(FILE *from, FILE *to) {
    char block[BUFSIZ];
    while (!feof(from) && !ferror(from) && !ferror(to))
        fwrite(block, 1, fread(block, 1, sizeof block, from), to);
    return !ferror(from) && fflush(to) == 0 && !ferror(to);
}

bool make_folders(const char *path, Error *error) {
    char *walk = allocate_text(error, "%s/", path);
    if (!walk)
        return false;
    bool ok = true;
    for (char *slash = strchr(walk + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(walk, 0777) != 0 && errno != EEXIST)
            ok = FAIL_ERRNO(error, "cannot make the folder %s", walk);
        *slash = '/';
    }
    free(walk);
    return ok;
}

bool remove_file(const char *path, Error *error) {
    return unlink(path) == 0 || errno == ENOENT || FAIL_ERRNO(error, "cannot remove %s", path);
}

bool move_file(const char *from, const char *to, Error *error) {
    return rename(from, to) == 0 || FAIL_ERRNO(error, "cannot rename %s to %s", from, to);
}

bool visit_matching(const char *folder, const char *pattern, PathVisitor *visit, void *context, Error *error) {
    DIR *entries = opendir(folder);
    if (!entries)
        return errno == ENOENT || errno == ENOTDIR || FAIL_ERRNO(error, "cannot read %s", folder);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(entries));) {
        if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH) != 0)
            continue;
        char *path = allocate_text(error, "%s/%s", folder, entry->d_name);
        ok = path && visit(context, path, error);
        free(path);
    }
    closedir(entries);
    return ok;
}

static bool remove_visited(UNUSED void *context, const char *path, Error *error) {
    return remove_file(path, error);
}

bool remove_matching(const char *folder, const char *pattern, Error *error) {
    return visit_matching(folder, pattern, remove_visited, NULL, error);
}

void occupy_standard_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

bool names_standard_stream(const char *path) {
    return strcmp(path, "-") == 0 && !file_exists(path);
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}
