// Word vectors as text, which are read with a list of words and without.
#include "runtime/checkpoint/vectors.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/memory_file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 3, WIDTH = 2 };

static bool store_values(void *table, int64_t first_element, const float *values, int64_t count, Error *error) {
    (void)error;
    memcpy((float *)table + first_element, values, count * sizeof *values);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const char *listed = "the\ncat\nsat\n";
    if (size < 2)
        return FUZZ_OTHER_FORMAT;
    float table[ROWS * WIDTH];
    MemoryFile vectors = memory_file(bytes + 1, size - 1), words = memory_file(listed, strlen(listed));
    VectorRequest request = {vectors.path, bytes[0] % 2 ? words.path : NULL, ROWS, WIDTH, store_values, table};
    VectorReport report;
    Error error;
    printf("%s\n", vectors_read(&request, &report, &error) ? "read" : error.message);
    close(vectors.descriptor);
    close(words.descriptor);
    return FUZZ_DONE;
}
