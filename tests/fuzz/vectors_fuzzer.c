// Word vectors as text, which are read with a list of words and without.
#include "runtime/checkpoint/vectors.h"
#include "tests/fuzz/fuzzer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROWS = 3, WIDTH = 2 };

static bool store_values(void *table, int64_t first_element, const float *values, int64_t count, Error *error) {
    (void)error;
    memcpy((float *)table + first_element, values, count * sizeof *values);
    return true;
}

typedef struct {
    int descriptor;
    char path[32];
} MemoryFile;

static MemoryFile make_file(const void *bytes, size_t size) {
    MemoryFile file = {.descriptor = memfd_create("input", 0)};
    if (file.descriptor < 0 || write(file.descriptor, bytes, size) != (ssize_t)size)
        abort();
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.descriptor);
    return file;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const char *listed = "the\ncat\nsat\n";
    if (size < 2)
        return FUZZ_OTHER_FORMAT;
    float table[ROWS * WIDTH];
    MemoryFile vectors = make_file(bytes + 1, size - 1), words = make_file(listed, strlen(listed));
    VectorRequest request = {vectors.path, bytes[0] % 2 ? words.path : NULL, ROWS, WIDTH, store_values, table};
    VectorReport report;
    Error error;
    printf("%s\n", vectors_read(&request, &report, &error) ? "read" : error.message);
    close(vectors.descriptor);
    close(words.descriptor);
    return FUZZ_DONE;
}
