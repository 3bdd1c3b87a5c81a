#include "runtime/data/compression/zip.h"

#include "common/macros.h"
#include "runtime/data/compression/expand.h"

#include <zlib.h>

static bool verify_checksum(Extent bytes, uint32_t expected, Error *error) {
    uint8_t chunk[STORE_BUFFER_BYTES];
    uLong checksum = 0;
    for (int64_t done = 0; done < bytes.size; done += sizeof chunk) {
        int64_t count = MIN(bytes.size - done, (int64_t)sizeof chunk);
        if (!extent_read(bytes, done, chunk, count, error))
            return false;
        checksum = crc32(checksum, chunk, count);
    }
    return checksum == expected || FAIL(error, "it is damaged: its checksum does not match");
}

bool zip_extract(const ZipArchive *archive, int64_t index, const DataOptions *options, Extent *bytes, Error *error) {
    const ZipMember *member = &archive->members[index];
    Extent packed;
    *bytes = (Extent){0};
    if (!zip_locate(archive, index, &packed, error))
        return false;
    if (member->method != ZIP_STORED && member->method != ZIP_DEFLATED)
        return FAIL(error, "it is compressed by zip's method %d; only deflate is known", member->method);
    if (!check_expansion(member->packed_size, member->size, options, error))
        return false;
    if (member->method == ZIP_STORED) {
        *bytes = packed;
        store_retain(packed.store);
    } else {
        Store *plain = expand_extent(packed, PACKING_DEFLATE, options, error);
        if (!plain)
            return false;
        *bytes = store_extent(plain);
    }
    return bytes->size == member->size ? verify_checksum(*bytes, member->checksum, error)
                                       : FAIL(error, "it is a damaged zip archive: a member's size is wrong");
}
