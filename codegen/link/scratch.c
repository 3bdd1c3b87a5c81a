#include "codegen/link/scratch.h"

#include "support/diagnostic.h"

#include <errno.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool fail_on(const char *action, const char *path) {
    report(SEVERITY_ERROR, (Location){0}, "cannot %s %s: %s (TMPDIR chooses the place for temporary files)", action,
           path, strerror(errno));
    return false;
}

bool scratch_open(Scratch *scratch, Arena *arena) {
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    *scratch = (Scratch){.arena = arena, .path = arena_format(arena, "%s/dlc-XXXXXX", parent)};
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGHUP);
    sigaddset(&held, SIGINT);
    sigaddset(&held, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &held, &scratch->outer_mask);
    if (mkdtemp(scratch->path))
        return true;
    fail_on("make a folder in", parent);
    pthread_sigmask(SIG_SETMASK, &scratch->outer_mask, NULL);
    return false;
}

bool scratch_write(const Scratch *scratch, const char *name, const void *bytes, size_t size) {
    const char *path = arena_format(scratch->arena, "%s/%s", scratch->path, name);
    FILE *file = fopen(path, "wb");
    if (!file)
        return fail_on("write", path);
    bool written = fwrite(bytes, 1, size, file) == size;
    return (fclose(file) == 0 && written) || fail_on("write", path);
}

bool scratch_read(const Scratch *scratch, const char *name, Text *out) {
    const char *path = arena_format(scratch->arena, "%s/%s", scratch->path, name);
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail_on("read", path);
    char block[1 << 16];
    for (size_t size; (size = fread(block, 1, sizeof block, file)) > 0;)
        text_append(out, block, size);
    bool read = !ferror(file) || fail_on("read", path);
    fclose(file);
    return read;
}

// Gives 0, or the number of the error.
static int start(const Scratch *scratch, Words words, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, scratch->path);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &scratch->outer_mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    vec_push(scratch->arena, &words, NULL);
    int failure = posix_spawnp(child, words.items[0], &actions, &attributes, (char *const *)words.items, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

bool scratch_run(const Scratch *scratch, Words words, const char *package) {
    const char *program = words.items[0];
    pid_t child;
    int status, failure = start(scratch, words, &child);
    if (failure == ENOENT)
        report(SEVERITY_ERROR, (Location){0}, "linking needs '%s', which is not on PATH. On Debian, install %s",
               program, package);
    else if (failure || waitpid(child, &status, 0) < 0)
        report(SEVERITY_ERROR, (Location){0}, "cannot run '%s': %s", program, strerror(failure ? failure : errno));
    else if (WIFSIGNALED(status))
        report(SEVERITY_ERROR, (Location){0}, "'%s' was stopped: %s", program, strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status))
        report(SEVERITY_ERROR, (Location){0}, "'%s' failed with exit status %d", program, WEXITSTATUS(status));
    else
        return true;
    return false;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

void scratch_close(Scratch *scratch) {
    nftw(scratch->path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    pthread_sigmask(SIG_SETMASK, &scratch->outer_mask, NULL);
}
