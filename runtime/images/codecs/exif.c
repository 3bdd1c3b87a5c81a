// A TIFF header is a byte order, the number 42, and the offset of a directory. That is a count and so many entries,
// each a tag, a type, a count and a value.
#include "runtime/images/codecs/exif.h"

#include "common/bytes/bytes.h"

#include <string.h>

enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112, TYPE_SHORT = 3, TYPE_LONG = 4 };

int exif_orientation(const uint8_t *bytes, int64_t count) {
    if (count < HEADER_BYTES || (memcmp(bytes, "II*\0", 4) != 0 && memcmp(bytes, "MM\0*", 4) != 0))
        return EXIF_UPRIGHT;
    uint64_t (*load)(const void *, int) = *bytes == 'I' ? load_little : load_big;
    int64_t at = (int64_t)load(bytes + 4, 4) + 2;
    for (uint64_t left = at <= count ? load(bytes + at - 2, 2) : 0; left > 0 && at + ENTRY_BYTES <= count;
         left--, at += ENTRY_BYTES) {
        uint64_t type = load(bytes + at + 2, 2), value = load(bytes + at + 8, type == TYPE_SHORT ? 2 : 4);
        if (load(bytes + at, 2) == ORIENTATION_TAG && (type == TYPE_SHORT || type == TYPE_LONG))
            return value >= 1 && value <= 8 ? (int)value : EXIF_UPRIGHT;
    }
    return EXIF_UPRIGHT;
}
