// Random changes never get past a checksum, so each input is also read with its checksums put right.
#include "common/bytes/bytes.h"
#include "runtime/data/formats/crc32c.h"
#include "tests/fuzz/harness.h"

#include <stdlib.h>

// A record is a length, its checksum, the data, and their checksum.
enum { LENGTH_BYTES = 8, HEADER_BYTES = 12, FRAME_BYTES = 16 };

static void mend_checksum(const Crc32c *crc, uint8_t *bytes, size_t count) {
    uint32_t checksum = crc32c_masked(crc, bytes, count);
    memcpy(bytes + count, &checksum, sizeof checksum);
}

static void mend_records(uint8_t *at, const uint8_t *end) {
    Crc32c crc;
    crc32c_init(&crc);
    while (end - at >= FRAME_BYTES) {
        uint64_t length = load_little(at, LENGTH_BYTES);
        mend_checksum(&crc, at, LENGTH_BYTES);
        if (length > (uint64_t)(end - at - FRAME_BYTES))
            return;
        mend_checksum(&crc, at + HEADER_BYTES, length);
        at += FRAME_BYTES + length;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    uint8_t *mended = size > 0 ? malloc(size) : NULL;
    if (!mended)
        return FUZZ_OTHER_FORMAT;
    memcpy(mended, bytes, size);
    mend_records(mended + 1, mended + size);
    int result = fuzz_data_file(bytes, size, tfrecord_format.recognizes);
    if (memcmp(mended, bytes, size) != 0 && fuzz_data_file(mended, size, tfrecord_format.recognizes) == FUZZ_DONE)
        result = FUZZ_DONE;
    free(mended);
    return result;
}
