#include "runtime/cuda/check/verdicts.h"

#include "common/base/file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { VERDICTS_FORMAT = 1 }; // it is in the file's name, so that releases with different ones can share a home

static const char words[VERDICT_COUNT][8] = {"unknown", "passed", "failed", "running", "crashed"};

static FILE *open_file(Verdicts *verdicts, const char *gpu) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool has_cache = cache && cache[0] == '/';
    if (!has_cache && !(home && *home))
        return NULL;
    char folder[PATH_MAX - NAME_MAX];
    snprintf(folder, sizeof folder, "%s%s/dlc", has_cache ? cache : home, has_cache ? "" : "/.cache");
    snprintf(verdicts->path, sizeof verdicts->path, "%s/self-checks-v%d-%s.txt", folder, VERDICTS_FORMAT, gpu);
    Error ignored;
    FILE *file = make_folders(folder, &ignored) ? fopen(verdicts->path, "a+e") : NULL;
    return file ? file : fopen(verdicts->path, "re");
}

bool verdicts_open(Verdicts *verdicts, const char *gpu, bool ignores_file, Error *error) {
    *verdicts = (Verdicts){.by_key = json_object(), .ignores_file = ignores_file};
    verdicts->file = open_file(verdicts, gpu);
    return verdicts->by_key || FAIL_OUT_OF_MEMORY(error);
}

void verdicts_close(Verdicts *verdicts) {
    if (verdicts->file)
        fclose(verdicts->file);
    json_decref(verdicts->by_key);
}

void verdicts_remember(Verdicts *verdicts, const char *key, Verdict verdict) {
    json_object_set_new_nocheck(verdicts->by_key, key, json_integer(verdict));
}

// "WORD KEY". Any other line is passed over.
static void read_line(Verdicts *verdicts, char *line) {
    char *key = strchr(line, ' ');
    if (!key)
        return;
    *key++ = '\0';
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (strcmp(line, words[verdict]) == 0 && verdicts_find(verdicts, key) != VERDICT_FAILED)
            verdicts_remember(verdicts, key, verdict == VERDICT_FAILED ? VERDICT_NONE : verdict);
}

void verdicts_lock(Verdicts *verdicts) {
    FILE *file = verdicts->file;
    if (!file)
        return;
    flock(fileno(file), LOCK_EX);
    fseek(file, verdicts->read_bytes, SEEK_SET);
    char *line = NULL;
    size_t capacity = 0;
    bool is_torn = false;
    for (ssize_t length; (length = getline(&line, &capacity, file)) > 0;) {
        is_torn = line[length - 1] != '\n';
        line[length - 1] = '\0';
        if (!is_torn && !verdicts->ignores_file)
            read_line(verdicts, line);
    }
    free(line);
    if (is_torn)
        fputs(" (torn)\n", file);
}

void verdicts_unlock(Verdicts *verdicts) {
    if (!verdicts->file)
        return;
    fflush(verdicts->file);
    verdicts->read_bytes = ftell(verdicts->file);
    flock(fileno(verdicts->file), LOCK_UN);
}

Verdict verdicts_find(const Verdicts *verdicts, const char *key) {
    return (Verdict)json_integer_value(json_object_get(verdicts->by_key, key));
}

void verdicts_record(Verdicts *verdicts, const char *key, Verdict verdict) {
    verdicts_remember(verdicts, key, verdict);
    if (!verdicts->file)
        return;
    fprintf(verdicts->file, "%s %s\n", words[verdict], key);
    fflush(verdicts->file);
    if (verdict == VERDICT_RUNNING) // a bad kernel may take the whole machine down
        fdatasync(fileno(verdicts->file));
}
