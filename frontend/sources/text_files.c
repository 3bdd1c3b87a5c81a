#include "frontend/sources/text_files.h"

#include "common/bytes/encoding.h"
#include "common/macros.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

enum { MAX_TEXT_MEGABYTES = 64, MAX_TEXT_BYTES = MAX_TEXT_MEGABYTES << 20 };

static uint64_t fingerprint;

uint64_t text_files_fingerprint(void) {
    return fingerprint;
}

const char *text_file_read_bytes(const char *path, bool regular_only, size_t limit, Text *bytes) {
    struct stat status;
    if (regular_only && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return "it is not an ordinary file";
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return strerror(errno);
    char block[4096];
    while (bytes->length <= limit && !feof(stream) && !ferror(stream))
        text_append(bytes, block, fread(block, 1, sizeof block, stream));
    const char *problem = ferror(stream) ? strerror(errno) : NULL;
    fclose(stream);
    fingerprint = XXH3_64bits_withSeed(path, strlen(path), fingerprint);
    fingerprint = XXH3_64bits_withSeed(bytes->bytes, bytes->length, fingerprint);
    return problem;
}

static bool append_extent(Extent extent, Text *text, Error *error) {
    char block[4096];
    for (int64_t done = 0; done < extent.size; done += sizeof block) {
        int64_t count = MIN(extent.size - done, (int64_t)sizeof block);
        if (!extent_read(extent, done, block, count, error))
            return false;
        text_append(text, block, (size_t)count);
    }
    return true;
}

const char *text_file_decode(const char *bytes, size_t size, Text *text) {
    Error error;
    Store *raw = store_of_bytes(bytes, (int64_t)size, &error);
    Extent utf8 = {raw, 0, (int64_t)size};
    bool ok = raw && text_to_utf8(&utf8, &(FileOptions){0}, &error);
    if (ok) {
        ok = append_extent(utf8, text, &error);
        store_release(utf8.store);
    }
    store_release(raw);
    return ok ? NULL : arena_format(text->arena, "%s; " SAVE_AS_UTF8, error.message);
}

void text_replace_lone_crs(Text *text) {
    bool precedes_lf = false;
    for (size_t i = text->length; i-- > 0;) {
        if (text->bytes[i] != '\r')
            precedes_lf = text->bytes[i] == '\n';
        else if (!precedes_lf)
            text->bytes[i] = '\n';
    }
}

bool text_find_broken_byte(const Text *text, Location *at) {
    const char *bytes = text_string(text);
    int64_t valid = span_utf8_length((Span){bytes, (int64_t)text->length});
    at->line = at->column = 1;
    for (int64_t i = 0; i < valid; i++) {
        at->line += bytes[i] == '\n';
        at->column = bytes[i] == '\n' ? 1 : at->column + 1;
    }
    return valid < (int64_t)text->length;
}

const char *text_file_read(const char *path, Text *text) {
    Text bytes = {.arena = text->arena};
    const char *problem = text_file_read_bytes(path, true, MAX_TEXT_BYTES, &bytes);
    if (problem)
        return problem;
    if (bytes.length > MAX_TEXT_BYTES)
        return arena_format(text->arena, "it is larger than %d MB", MAX_TEXT_MEGABYTES);
    problem = text_file_decode(text_string(&bytes), bytes.length, text);
    if (problem)
        return problem;
    if (strlen(text_string(text)) != text->length)
        return "it is not UTF-8 text, but binary or compressed";
    if (lines_end_with_cr(span_of(text_string(text))))
        text_replace_lone_crs(text);
    Location broken;
    if (text_find_broken_byte(text, &broken))
        return arena_format(text->arena, "line %d is not UTF-8 text; " SAVE_AS_UTF8, broken.line);
    return NULL;
}
