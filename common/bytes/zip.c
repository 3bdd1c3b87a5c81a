#include "common/bytes/zip.h"

#include "common/bytes/bounds.h"
#include "common/bytes/bytes.h"
#include "common/macros.h"

#include <stdlib.h>

enum { FLAG_ENCRYPTED = 1, MAX_COMMENT_BYTES = UINT16_MAX };

// Where a number lies in its record.
typedef struct {
    int offset, bytes;
} Field;

static const Field SIGNATURE = {0, 4};
static const Field END_DIRECTORY_SIZE = {12, 4}, END_DIRECTORY_OFFSET = {16, 4}, END_COMMENT_LENGTH = {20, 2};
static const Field END64_DIRECTORY_SIZE = {40, 8}, END64_DIRECTORY_OFFSET = {48, 8}, LOCATOR_END64_OFFSET = {8, 8};
static const Field ENTRY_FLAGS = {8, 2}, ENTRY_METHOD = {10, 2}, ENTRY_CHECKSUM = {16, 4}, ENTRY_PACKED_SIZE = {20, 4};
static const Field ENTRY_SIZE = {24, 4}, ENTRY_NAME_LENGTH = {28, 2}, ENTRY_EXTRA_LENGTH = {30, 2};
static const Field ENTRY_COMMENT_LENGTH = {32, 2}, ENTRY_HEADER_OFFSET = {42, 4};
static const Field LOCAL_NAME_LENGTH = {26, 2}, LOCAL_EXTRA_LENGTH = {28, 2};
static const Field EXTRA_TAG = {0, 2}, EXTRA_LENGTH = {2, 2};
enum { EXTRA_HEAD_BYTES = 4, WIDE_BYTES = 8 };

// A field of 8 bytes may come out negative, which extent_read refuses.
static int64_t field_at(const void *record, Field field) {
    return (int64_t)load_little((const char *)record + field.offset, field.bytes);
}

static bool damaged(const char *part, Error *error) {
    return FAIL(error, "it is a damaged zip archive: %s is wrong", part);
}

// The last record is followed only by a comment.
static bool find_end(Extent file, int64_t *offset, Error *error) {
    uint8_t tail[ZIP_END_BYTES + MAX_COMMENT_BYTES];
    int64_t count = MIN(file.size, (int64_t)sizeof tail);
    if (!extent_read(file, file.size - count, tail, count, error))
        return false;
    for (int64_t at = count - ZIP_END_BYTES; at >= 0; at--)
        if (field_at(tail + at, SIGNATURE) == ZIP_END &&
            at + ZIP_END_BYTES + field_at(tail + at, END_COMMENT_LENGTH) <= count) {
            *offset = file.size - count + at;
            return true;
        }
    return FAIL(error, "it is cut short, or is not a zip archive: it has no list of members at its end");
}

static bool find_directory(Extent file, int64_t *offset, int64_t *size, Error *error) {
    uint8_t record[ZIP64_END_BYTES];
    int64_t end = 0;
    if (!find_end(file, &end, error) || !extent_read(file, end, record, ZIP_END_BYTES, error))
        return false;
    *size = field_at(record, END_DIRECTORY_SIZE);
    *offset = field_at(record, END_DIRECTORY_OFFSET);
    if (end < ZIP64_LOCATOR_BYTES)
        return true;
    if (!extent_read(file, end - ZIP64_LOCATOR_BYTES, record, ZIP64_LOCATOR_BYTES, error))
        return false;
    if (field_at(record, SIGNATURE) != ZIP64_LOCATOR)
        return true;
    if (!extent_read(file, field_at(record, LOCATOR_END64_OFFSET), record, ZIP64_END_BYTES, error))
        return false;
    *size = field_at(record, END64_DIRECTORY_SIZE);
    *offset = field_at(record, END64_DIRECTORY_OFFSET);
    return field_at(record, SIGNATURE) == ZIP64_END || damaged("its last record", error);
}

// The fields that do not fit in 32 bits follow, in this order, in an extra field.
static bool widen_fields(ZipMember *member, const char *extra, const char *end) {
    while (end - extra >= EXTRA_HEAD_BYTES && field_at(extra, EXTRA_TAG) != ZIP64_EXTRA_TAG)
        extra += MIN(EXTRA_HEAD_BYTES + field_at(extra, EXTRA_LENGTH), end - extra);
    int64_t *fields[] = {&member->size, &member->packed_size, &member->header_offset};
    for (int i = 0, at = EXTRA_HEAD_BYTES; i < COUNT_OF(fields); i++) {
        if (*fields[i] != UINT32_MAX)
            continue;
        if (end - extra < at + WIDE_BYTES || (*fields[i] = field_at(extra, (Field){at, WIDE_BYTES})) < 0)
            return false;
        at += WIDE_BYTES;
    }
    return true;
}

static bool parse_directory(ZipArchive *archive, int64_t size, Error *error) {
    for (const char *entry = archive->directory, *end = entry + size; entry < end;) {
        if (end - entry < ZIP_ENTRY_BYTES || field_at(entry, SIGNATURE) != ZIP_ENTRY)
            return damaged("its list of members", error);
        int64_t name_bytes = field_at(entry, ENTRY_NAME_LENGTH), extra_bytes = field_at(entry, ENTRY_EXTRA_LENGTH);
        int64_t entry_bytes = ZIP_ENTRY_BYTES + name_bytes + extra_bytes + field_at(entry, ENTRY_COMMENT_LENGTH);
        ZipMember member = {.name = {entry + ZIP_ENTRY_BYTES, name_bytes},
                            .flags = (int)field_at(entry, ENTRY_FLAGS),
                            .method = (int)field_at(entry, ENTRY_METHOD),
                            .checksum = field_at(entry, ENTRY_CHECKSUM),
                            .packed_size = field_at(entry, ENTRY_PACKED_SIZE),
                            .size = field_at(entry, ENTRY_SIZE),
                            .header_offset = field_at(entry, ENTRY_HEADER_OFFSET)};
        if (entry_bytes > end - entry ||
            !widen_fields(&member, span_end(member.name), span_end(member.name) + extra_bytes))
            return damaged("its list of members", error);
        if (archive->count == DATA_MAX_COLUMNS)
            return FAIL(error, "it has more than %d members", DATA_MAX_COLUMNS);
        if (!RESERVE(archive->members, archive->capacity, archive->count + 1, error))
            return false;
        archive->members[archive->count++] = member;
        entry += entry_bytes;
    }
    return true;
}

bool zip_open(ZipArchive *archive, Extent file, Error *error) {
    *archive = (ZipArchive){.file = file};
    int64_t offset = 0, size = 0;
    if (!find_directory(file, &offset, &size, error))
        return false;
    if (size < 0 || size > file.size)
        return damaged("the size of its list of members", error);
    if (size > DATA_MAX_RECORD_BYTES)
        return FAIL(error, "its list of members is over the limit of %s", describe_bytes(DATA_MAX_RECORD_BYTES).text);
    return (archive->directory = allocate(size, 1, error)) &&
           extent_read(file, offset, archive->directory, size, error) && parse_directory(archive, size, error);
}

void zip_close(ZipArchive *archive) {
    free(archive->directory);
    free(archive->members);
}

bool zip_locate(const ZipArchive *archive, int64_t index, Extent *packed, Error *error) {
    const ZipMember *member = &archive->members[index];
    Extent file = archive->file;
    if (member->flags & FLAG_ENCRYPTED)
        return FAIL(error, "it is encrypted");
    uint8_t header[ZIP_LOCAL_BYTES];
    if (!extent_read(file, member->header_offset, header, sizeof header, error))
        return false;
    int64_t start = member->header_offset + ZIP_LOCAL_BYTES + field_at(header, LOCAL_NAME_LENGTH) +
                    field_at(header, LOCAL_EXTRA_LENGTH);
    if (field_at(header, SIGNATURE) != ZIP_LOCAL || member->packed_size > file.size - start)
        return damaged("a member's place", error);
    *packed = (Extent){file.store, file.offset + start, member->packed_size};
    return true;
}
