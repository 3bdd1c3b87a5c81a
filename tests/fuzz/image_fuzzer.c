// An input is a byte each for the width, the height and the crop, and then a JPEG or PNG file.
#include "runtime/images/codecs/label_image.h"
#include "runtime/images/drawing/canvas.h"
#include "tests/fuzz/harness.h"

#include <stdlib.h>

enum { SETTING_BYTES = 3, MOST_PIXELS = 1 << 16, CORNER_VALUES = 8 };

// The file's last bytes serve as a shape's corners too.
static bool draw(Extent file, const uint8_t *end, Error *error) {
    float places[CORNER_VALUES];
    memcpy(places, end - sizeof places, sizeof places);
    FILE *png = fopen("/dev/null", "we");
    bool ok = png && canvas_draw(file, &(Overlay){.shapes = {1, CORNER_VALUES, places, .scores = places}}, png, error);
    if (png)
        fclose(png);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size < SETTING_BYTES + CORNER_VALUES * sizeof(float))
        return FUZZ_OTHER_FORMAT;
    Extent file = fuzz_extent(bytes + SETTING_BYTES, size - SETTING_BYTES);
    Planes planes = {NULL, bytes[2] % 2 ? 1 : 3, 1 + bytes[1] % 40, 1 + bytes[0] % 40};
    planes.values = malloc(planes.channels * planes.height * planes.width);
    ImageHeader header;
    Error error = {0};
    bool ok = image_read_header(file, &header, &error) &&
              (header.width * header.height <= MOST_PIXELS || FAIL(&error, "too slow to try")) &&
              image_decode(file, (bytes[2] >> 1) / 127.0, planes, &(ImageDoubts){0}, &error) &&
              draw(file, bytes + size, &error);
    Labels labels = {planes.values, DLC_U8, planes.height, planes.width};
    if (ok && label_image_check(file, DLC_U8, &header, &error)) // most images are no label images
        ok = label_image_decode(file, (bytes[2] >> 1) / 127.0, labels, &error);
    fuzz_report(ok, &error);
    free(planes.values);
    store_release(file.store);
    return FUZZ_DONE;
}
