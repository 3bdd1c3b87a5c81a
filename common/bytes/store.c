#include "common/bytes/store.h"

#include "common/base/file.h"
#include "common/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Copying so many into the buffer would cost more than the system call that it saves.
enum { UNBUFFERED_BYTES = STORE_BUFFER_BYTES / 2 };

// The bytes are those of the file, followed by those of the buffer.
struct Store {
    int holders;
    int descriptor; // -1 while there is no file
    bool is_users_file, borrows_buffer;
    char *name; // for messages
    int64_t file_bytes;
    char *buffer;
    int64_t buffer_bytes;
    const char *cache_dir;
};

Store *store_new(const FileOptions *options, Error *error) {
    Store *store = allocate(1, sizeof *store, error);
    if (store)
        *store = (Store){.holders = 1, .descriptor = -1, .cache_dir = options->cache_dir};
    return store;
}

Store *store_of_bytes(const void *bytes, int64_t count, Error *error) {
    Store *store = store_new(&(FileOptions){0}, error);
    if (!store || !((store->buffer = malloc(MAX(count, 1))) || FAIL_OUT_OF_MEMORY(error))) {
        store_release(store);
        return NULL;
    }
    memcpy(store->buffer, bytes, count);
    store->buffer_bytes = count;
    return store;
}

Store *store_over_bytes(const void *bytes, int64_t count, Error *error) {
    Store *store = store_new(&(FileOptions){0}, error);
    if (store) {
        store->buffer = (char *)bytes;
        store->buffer_bytes = count;
        store->borrows_buffer = true;
    }
    return store;
}

static bool drain_pipe(Store *store, int descriptor, const char *path, Error *error) {
    char chunk[STORE_BUFFER_BYTES];
    for (;;) {
        ssize_t count = read(descriptor, chunk, sizeof chunk);
        if (count == 0)
            return store_seal(store, error);
        if (count < 0)
            return FAIL_ERRNO(error, "cannot read %s", path);
        if (!store_append(store, chunk, count, error))
            return false;
    }
}

static bool attach_file(Store *store, const char *path, const FileOptions *options, Error *error) {
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return FAIL_ERRNO(error, "cannot open %s", path);
    bool ok = fstat(descriptor, &status) == 0 || FAIL_ERRNO(error, "cannot read %s", path);
    const char *output = ok ? file_set_find(&options->replaced, &status) : NULL;
    if (output)
        ok = FAIL(error, "will not write %s, which is the input %s", output, path);
    if (ok && S_ISREG(status.st_mode)) {
        store->descriptor = descriptor;
        store->is_users_file = true;
        store->file_bytes = status.st_size;
        return (store->name = allocate_text(error, "%s", path)) != NULL;
    }
    if (ok && !S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode))
        ok = FAIL(error, "%s is a %s, not a data file", path, S_ISDIR(status.st_mode) ? "folder" : "device");
    ok = ok && drain_pipe(store, descriptor, path, error);
    close(descriptor);
    return ok;
}

const char STANDARD_INPUT[] = "standard input";

static bool make_file(Store *store, Error *error);

static bool read_standard_input(Store *store, const FileOptions *options, Error *error) {
    struct stat status;
    if (fstat(STDIN_FILENO, &status) != 0 || S_ISCHR(status.st_mode))
        return FAIL(error, "standard input is not a pipe or a file; under mpirun or srun, only one rank would have it");
    const char *output = file_set_find(&options->replaced, &status);
    if (output)
        return FAIL(error, "will not write %s, which is standard input", output);
    return make_file(store, error) && drain_pipe(store, STDIN_FILENO, STANDARD_INPUT, error);
}

// It can be read only once, but each device's thread opens the data by itself. So they share one copy.
static bool attach_standard_input(Store *store, const FileOptions *options, Error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Store *copy;
    static Error *failure;
    pthread_mutex_lock(&lock);
    if (!copy && (failure = allocate(1, sizeof *failure, error)) && (copy = store_new(options, error)))
        read_standard_input(copy, options, failure);
    pthread_mutex_unlock(&lock);
    if (!copy || *failure->message)
        return copy && FAIL(error, "%s", failure->message);
    store->file_bytes = copy->file_bytes;
    store->descriptor = fcntl(copy->descriptor, F_DUPFD_CLOEXEC, 0);
    return (store->descriptor >= 0 || FAIL_ERRNO(error, "cannot read standard input")) &&
           (store->name = allocate_text(error, "%s", copy->name));
}

Store *store_open(const char *path, const FileOptions *options, Error *error) {
    Store *store = store_new(options, error);
    if (store && (path == STANDARD_INPUT ? attach_standard_input(store, options, error)
                                         : attach_file(store, path, options, error)))
        return store;
    store_release(store);
    return NULL;
}

Store *store_retain(Store *store) {
    store->holders++;
    return store;
}

void store_release(Store *store) {
    if (!store || --store->holders > 0)
        return;
    if (store->descriptor >= 0)
        close(store->descriptor);
    free(store->name);
    if (!store->borrows_buffer)
        free(store->buffer);
    free(store);
}

// The file has no name, so it goes away however the process ends.
static bool make_file_in(Store *store, const char *folder, Error *error) {
    char *path = allocate_text(error, "%s/dlc-cache-XXXXXX", folder);
    if (!path)
        return false;
    store->descriptor = mkostemp(path, O_CLOEXEC);
    if (store->descriptor >= 0)
        unlink(path);
    else
        error_format_errno(error, "cannot make a data cache in %s (--cache-dir names another folder)", folder);
    free(path);
    return store->descriptor >= 0 && (store->name = allocate_text(error, "the data cache in %s", folder));
}

// /var/tmp comes before /tmp, which many systems keep in memory.
static bool make_file(Store *store, Error *error) {
    if (store->cache_dir)
        return make_folders(store->cache_dir, error) && make_file_in(store, store->cache_dir, error);
    const char *folders[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (int i = 0; i < COUNT_OF(folders) && store->descriptor < 0; i++)
        if (folders[i] && *folders[i] && make_file_in(store, folders[i], error))
            return true;
    return false;
}

FILE *scratch_stream_open(const FileOptions *options, Error *error) {
    Store *store = store_new(options, error);
    FILE *stream = NULL;
    if (store && make_file(store, error) && !(stream = fdopen(store->descriptor, "w+")))
        error_format_errno(error, "cannot write %s", store->name);
    if (stream)
        store->descriptor = -1;
    store_release(store);
    return stream;
}

static bool write_to_file(Store *store, const char *bytes, int64_t count, Error *error) {
    for (int64_t done = 0; done < count;) {
        ssize_t written = write(store->descriptor, bytes + done, count - done);
        if (written < 0 && errno != EINTR)
            return FAIL_ERRNO(error, "cannot write %s (--cache-dir names another folder)", store->name);
        done += MAX(written, 0);
    }
    store->file_bytes += count;
    return true;
}

static bool flush_buffer(Store *store, Error *error) {
    if ((store->descriptor < 0 && !make_file(store, error)) ||
        !write_to_file(store, store->buffer, store->buffer_bytes, error))
        return false;
    store->buffer_bytes = 0;
    return true;
}

bool store_append(Store *store, const void *bytes, int64_t count, Error *error) {
    if (store->descriptor >= 0 && count >= UNBUFFERED_BYTES)
        return flush_buffer(store, error) && write_to_file(store, bytes, count, error);
    if (!store->buffer && !(store->buffer = allocate(STORE_BUFFER_BYTES, 1, error)))
        return false;
    for (int64_t done = 0; done < count;) {
        if (store->buffer_bytes == STORE_BUFFER_BYTES && !flush_buffer(store, error))
            return false;
        int64_t part = MIN(count - done, STORE_BUFFER_BYTES - store->buffer_bytes);
        memcpy(store->buffer + store->buffer_bytes, (const char *)bytes + done, part);
        store->buffer_bytes += part;
        done += part;
    }
    return true;
}

bool store_seal(Store *store, Error *error) {
    if (store->descriptor < 0)
        return true;
    if (!flush_buffer(store, error))
        return false;
    free(store->buffer);
    store->buffer = NULL;
    return true;
}

int64_t store_size(const Store *store) {
    return store->file_bytes + store->buffer_bytes;
}

bool store_is_scratch(const Store *store) {
    return !store->is_users_file;
}

bool store_read(const Store *store, int64_t offset, void *target, int64_t count, Error *error) {
    int64_t from_file = MAX(0, MIN(count, store->file_bytes - offset));
    if (count > from_file)
        memcpy((char *)target + from_file, store->buffer + (offset + from_file - store->file_bytes), count - from_file);
    return read_exactly(store->descriptor, offset, target, from_file, store->name, error);
}

bool extent_read(Extent extent, int64_t offset, void *target, int64_t count, Error *error) {
    if (offset < 0 || count < 0 || offset > extent.size || count > extent.size - offset)
        return FAIL(error, "it is cut short or damaged: it has %jd bytes, and should have %jd more at byte %jd",
                    extent.size, count, offset);
    return store_read(extent.store, extent.offset + offset, target, count, error);
}

void store_will_read(const Store *store, int64_t offset, int64_t count) {
    if (store->descriptor >= 0)
        posix_fadvise(store->descriptor, offset, count, POSIX_FADV_WILLNEED);
}
