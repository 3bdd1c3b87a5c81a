// Each id is stored with a NUL after it.
#include "runtime/data/storage/ids.h"

#include "common/macros.h"

#include <utf8proc.h>

enum { MAX_INTEGER_DIGITS = 18 };

static bool is_plain_integer(Span id) {
    int64_t sign = id.length > 1 && id.text[0] == '-';
    if (id.length == 0 || id.length - sign > MAX_INTEGER_DIGITS || (id.text[sign] == '0' && id.length > 1))
        return false;
    for (int64_t i = sign; i < id.length; i++)
        if (!ascii_is_digit(id.text[i]))
            return false;
    return true;
}

bool id_column_add(IdColumn *ids, Span id, bool is_text, const DataOptions *options, Error *error) {
    if (id.length > DATA_MAX_TEXT_BYTES)
        return FAIL(error, "%s is longer than an id may be (%d bytes)", describe_span(id).text, DATA_MAX_TEXT_BYTES);
    int64_t characters = 0;
    for (int64_t at = 0; at < id.length; characters++) {
        int32_t code = 0;
        int64_t length = utf8proc_iterate((const uint8_t *)id.text + at, id.length - at, &code);
        if (length < 1 || code == 0)
            return FAIL(error, "%s is not UTF-8 text; name the file's encoding, as in --encoding windows-1252",
                        describe_span(id).text);
        at += length;
    }
    ids->most_characters = MAX(ids->most_characters, characters);
    ids->has_text |= is_text || !is_plain_integer(id);
    ids->rows++;
    return (ids->store || (ids->store = store_new(&options->files, error))) &&
           store_append(ids->store, id.text, id.length, error) && store_append(ids->store, "", 1, error);
}

bool id_reader_next(IdReader *reader, Span *id, Error *error) {
    int64_t size = store_size(reader->ids->store), buffer_end = reader->buffer_offset + reader->buffer_bytes;
    if (reader->offset == size)
        return FAIL(error, "there are more predictions than ids");
    if (buffer_end < size && buffer_end - reader->offset <= DATA_MAX_TEXT_BYTES) {
        reader->buffer_offset = reader->offset;
        reader->buffer_bytes = MIN((int64_t)sizeof reader->buffer, size - reader->offset);
        if (!store_read(reader->ids->store, reader->offset, reader->buffer, reader->buffer_bytes, error))
            return false;
    }
    *id = span_of(reader->buffer + (reader->offset - reader->buffer_offset));
    reader->offset += id->length + 1;
    reader->row++;
    return true;
}

bool id_column_remove_rows(IdColumn *ids, const int64_t *rows, int64_t count, const DataOptions *options,
                           Error *error) {
    IdColumn kept = {.has_text = ids->has_text};
    IdReader reader = {.ids = ids};
    bool ok = true;
    for (int64_t row = 0, removed = 0; ok && row < ids->rows; row++) {
        bool is_removed = removed < count && rows[removed] == row;
        removed += is_removed;
        Span id;
        ok = id_reader_next(&reader, &id, error) && (is_removed || id_column_add(&kept, id, false, options, error));
    }
    store_release(ids->store);
    *ids = kept;
    return ok;
}
