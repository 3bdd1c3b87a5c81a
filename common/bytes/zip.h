// Lists the members of zip archives, with the 64-bit extensions.
//
// Debian 12's minizip writes those extensions but does not read them, and its libzip cannot be linked statically. So
// reading is done here.
#pragma once

#include "common/bytes/span.h"
#include "common/bytes/store.h"

// The records' signatures and the sizes of their fixed parts.
enum {
    ZIP_LOCAL = 0x04034B50,
    ZIP_LOCAL_BYTES = 30,
    ZIP_ENTRY = 0x02014B50,
    ZIP_ENTRY_BYTES = 46,
    ZIP_END = 0x06054B50,
    ZIP_END_BYTES = 22,
    ZIP64_END = 0x06064B50,
    ZIP64_END_BYTES = 56,
    ZIP64_LOCATOR = 0x07064B50,
    ZIP64_LOCATOR_BYTES = 20,
    ZIP64_EXTRA_TAG = 1,
};

enum { ZIP_STORED = 0, ZIP_DEFLATED = 8 }; // methods

typedef struct {
    Span name;
    int flags, method;
    uint32_t checksum;
    int64_t packed_size, size, header_offset;
} ZipMember;

typedef struct {
    Extent file;
    char *directory; // which the names point into
    ZipMember *members;
    int64_t count, capacity;
} ZipArchive;

// Reads the list of members. Close the archive even if this fails.
bool zip_open(ZipArchive *archive, Extent file, Error *error);
void zip_close(ZipArchive *archive);

// Where a member's bytes are, as its method packed them.
bool zip_locate(const ZipArchive *archive, int64_t index, Extent *packed, Error *error);
