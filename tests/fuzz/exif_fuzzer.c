#include "runtime/images/codecs/exif.h"
#include "tests/fuzz/fuzzer.h"

#include <stdio.h>
#include <stdlib.h>

// EXIF data is never refused, so the seeds are all turned, and "read" means that the turn was found.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    int orientation = exif_orientation(bytes, (int64_t)size);
    if (orientation < 1 || orientation > 8)
        abort();
    puts(orientation == EXIF_UPRIGHT ? "upright" : "read");
    return FUZZ_DONE;
}
