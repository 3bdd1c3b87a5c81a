// An ONNX file, from its bytes to a program.
#include "import/onnx/onnx.h"
#include "tests/fuzz/graph_harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    return fuzz_graph(bytes, size, onnx_read);
}
