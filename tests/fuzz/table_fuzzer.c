#include "tests/fuzz/harness.h"

static bool could_be_table(FileHead head) {
    return !npy_format.recognizes(head) && !npz_format.recognizes(head) && !idx_format.recognizes(head) &&
           !safetensors_format.recognizes(head);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    return fuzz_data_file(bytes, size, could_be_table);
}
