#include "runtime/data/formats/parquet/leaf.h"

#include "common/bytes/bounds.h"
#include "common/macros.h"

#include <stdlib.h>

// Wide values are decoded fewer at a time. An entry counts as some bytes even if it is null or narrow.
enum { STEP_BYTES = 1 << 20, LEAST_ENTRY_BYTES = 4 };

void leaf_drop_rows(Leaf *leaf, int64_t rows) {
    const Field *field = leaf->pages.field;
    buffer_drop(&leaf->definitions, field->definition ? leaf->next_entry : 0);
    buffer_drop(&leaf->repetitions, field->repetition ? leaf->next_entry : 0);
    buffer_drop(&leaf->values, leaf->next_value * field->type.width);
    leaf->entries -= leaf->next_entry;
    leaf->whole_rows -= rows;
    leaf->next_entry = leaf->next_value = 0;
}

static int64_t sum_lengths(const Span *arrays, int64_t count) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < count; i++)
        bytes += arrays[i].length;
    return bytes;
}

static bool refuse_row(Error *error) {
    return FAIL(error, "a row's list is over the limit of %s", describe_bytes(DATA_MAX_RECORD_BYTES).text);
}

// Copies the byte arrays of a row that goes on in the next page.
static bool carry_arrays(Leaf *leaf, Error *error) {
    Span *arrays = (Span *)leaf->values.bytes;
    int64_t count = leaf->values.size / (int64_t)sizeof *arrays, bytes = sum_lengths(arrays, count);
    Buffer carried = {0};
    if (bytes > DATA_MAX_RECORD_BYTES)
        return refuse_row(error);
    if (!page_file_count(leaf->pages.file, bytes + leaf->values.size, error) || !buffer_resize(&carried, bytes, error))
        return false;
    for (int64_t i = 0, done = 0; i < count; done += arrays[i++].length)
        arrays[i].text = memcpy(carried.bytes + done, arrays[i].text, arrays[i].length);
    free(leaf->carried.bytes);
    leaf->carried = carried;
    return true;
}

static int64_t count_zeros(const char *levels, const char *end) {
    int64_t count = 0;
    for (; levels < end && (levels = memchr(levels, 0, end - levels)); levels++)
        count++;
    return count;
}

static bool decode_entries(Leaf *leaf, int64_t count, Error *error) {
    Pages *pages = &leaf->pages;
    const Field *field = pages->field;
    int64_t first = leaf->entries, first_byte = leaf->values.size;
    leaf->entries += count;
    if (!buffer_resize(&leaf->definitions, field->definition ? leaf->entries : 0, error) ||
        !buffer_resize(&leaf->repetitions, field->repetition ? leaf->entries : 0, error))
        return false;
    uint8_t *definitions = field->definition ? (uint8_t *)leaf->definitions.bytes + first : NULL;
    uint8_t *repetitions = field->repetition ? (uint8_t *)leaf->repetitions.bytes + first : NULL;
    int64_t values = pages_take_levels(pages, count, definitions, repetitions, error);
    if (values < 0 || !buffer_resize(&leaf->values, first_byte + values * field->type.width, error) ||
        !pages_take_values(pages, values, leaf->values.bytes + first_byte, error))
        return false;
    if (repetitions && first == 0 && repetitions[0] != 0)
        return DAMAGED(error, "a list goes on where none has begun");
    // A row of lists is whole once the next has begun, or the row group has ended.
    const char *levels = leaf->repetitions.bytes;
    leaf->whole_rows +=
        repetitions ? count_zeros(levels + MAX(first, 1), levels + leaf->entries) + (pages->entries_left == 0) : count;
    int64_t bytes = field->type.physical == PHYSICAL_BYTE_ARRAY
                        ? sum_lengths((const Span *)(leaf->values.bytes + first_byte), values)
                        : values * field->type.width;
    return page_file_count(pages->file, MAX(bytes, count * LEAST_ENTRY_BYTES), error);
}

bool leaf_fill(Leaf *leaf, int64_t entries, Error *error) {
    Pages *pages = &leaf->pages;
    const LeafType *type = leaf_type(leaf);
    bool has_arrays = type->physical == PHYSICAL_BYTE_ARRAY;
    entries = MIN(entries, CEIL_DIV(STEP_BYTES, type->width));
    while (pages->entries_left > 0 && (leaf->whole_rows == 0 || leaf->entries < entries)) {
        if (pages->page_entries_left == 0 && has_arrays && leaf->whole_rows > 0)
            return true; // they lie in this page
        if (leaf->whole_rows == 0 && leaf->entries > DATA_MAX_RECORD_BYTES / type->width + entries)
            return refuse_row(error);
        if (pages->page_entries_left == 0 && ((has_arrays && !carry_arrays(leaf, error)) || !pages_next(pages, error)))
            return false;
        int64_t wanted = leaf->entries < entries ? entries - leaf->entries : entries;
        if (!decode_entries(leaf, MIN(wanted, pages->page_entries_left), error))
            return false;
    }
    return true;
}

void leaf_free(Leaf *leaf) {
    pages_free(&leaf->pages);
    free(leaf->definitions.bytes);
    free(leaf->repetitions.bytes);
    free(leaf->values.bytes);
    free(leaf->carried.bytes);
}
