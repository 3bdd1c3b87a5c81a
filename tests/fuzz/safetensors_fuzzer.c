// The file is read both as weights and as data.
#include "common/weights/format.h"
#include "common/weights/safetensors.h"
#include "tests/fuzz/harness.h"

#include <stdlib.h>

static void read_as_weights(const uint8_t *bytes, int64_t size) {
    Safetensors file;
    Error error;
    char *copy = malloc(size + 1);
    if (copy && safetensors_open_memory(&file, bytes, size, "input", &error)) {
        stored_verify(&file, &error);
        for (const StoredTensor *tensor = file.tensors; tensor < file.tensors + file.count; tensor++)
            if (!safetensors_read(&file, tensor, 0, copy, tensor->bytes, &error))
                abort();
    }
    if (copy)
        safetensors_close(&file);
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size > 0)
        read_as_weights(bytes + 1, (int64_t)size - 1);
    return fuzz_data_file(bytes, size, safetensors_format.recognizes);
}
