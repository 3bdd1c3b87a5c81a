#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const DataOptions options;
    Extent file = fuzz_extent(bytes, size);
    YoloConfig config = {0};
    Error error = {0};
    yolo_read_names(file, &options, &config, &error);
    yolo_config_free(&config);
    fuzz_report(yolo_read_yaml(file, &options, &config, &error), &error);
    yolo_config_free(&config);
    store_release(file.store);
    return FUZZ_DONE;
}
