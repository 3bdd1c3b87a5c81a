#include "runtime/images/annotations/coco.h"
#include "tests/fuzz/harness.h"

// Gives the objects of all the images, as if they were one.
static bool read_all(Extent file, Annotations *annotations, Error *error) {
    CocoSet set = {0};
    bool ok = (coco_recognizes(file, annotations->options) || FAIL(error, "it is no COCO file")) &&
              coco_read(file, annotations->options, true, &set, error);
    for (int64_t i = 0; ok && i < set.images.count; i++)
        ok = coco_add_objects(&set, &set.images.items[i], annotations, error);
    coco_close(&set);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    return fuzz_annotations(bytes, size, read_all);
}
