// The file is read both as an index of shards and as a config.json, whose classes then become a label map.
#include "common/weights/hub.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/memory_file.h"

#include <stdlib.h>
#include <unistd.h>

static void suggest_classes(const json_t *classes) {
    Error error;
    LabelMaps *maps = label_maps_new();
    LabelMap *map = NULL;
    if (!label_maps_inherit(maps, "label", classes, LABELS_SUGGESTED, "input", &error) ||
        !label_maps_adopt(maps, "label", span_of("cat"), &map, NULL, &error))
        abort();
    label_maps_free(maps);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    MemoryFile file = memory_file(bytes, size);
    Error error = {0};
    json_t *json = hub_read_json(file.path, &error);
    json_t *shards = hub_shard_names(json), *classes = hub_class_names(json);
    suggest_classes(classes);
    fuzz_report(json, &error);
    json_decref(shards);
    json_decref(classes);
    json_decref(json);
    close(file.descriptor);
    return FUZZ_DONE;
}
