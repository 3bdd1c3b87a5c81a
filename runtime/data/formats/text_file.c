// Brings a text file into UTF-8, and tells JSON from a table.
#include "common/macros.h"
#include "runtime/data/formats/csv/table.h"
#include "runtime/data/formats/formats.h"

enum { SAMPLE_BYTES = 1024 };

static bool looks_binary(Span sample) {
    int64_t controls = 0;
    for (int64_t i = 0; i < sample.length; i++)
        controls += (unsigned char)sample.text[i] < ' ' && !ascii_is_space(sample.text[i]);
    return controls > 4 + sample.length / 16;
}

static bool take_character(Span *sample, char wanted) {
    *sample = span_trim(*sample);
    bool found = sample->length > 0 && *sample->text == wanted;
    *sample = span_between(sample->text + found, span_end(*sample));
    return found;
}

// NAME=FILE may also be a file with one bare value on each line, which is read as a table of one column.
static bool is_json(const Source *source, Span sample) {
    const char *path = source->path;
    take_character(&sample, '[');
    if (take_character(&sample, '{') && (take_character(&sample, '"') || take_character(&sample, '}')))
        return true;
    return !source->named &&
           (name_ends_with(path, ".jsonl") || name_ends_with(path, ".json") || name_ends_with(path, ".ndjson"));
}

static bool load_utf8(Source *source, Error *error) {
    char buffer[SAMPLE_BYTES];
    Span sample = {buffer, MIN(source->bytes.size, SAMPLE_BYTES)};
    if (!extent_read(source->bytes, 0, buffer, sample.length, error))
        return false;
    if (looks_binary(sample))
        return FAIL(
            error,
            "it is not in a known format: CSV, TSV, JSON Lines, Parquet, NPY, NPZ, IDX, safetensors or TFRecord");
    if (is_json(source, sample))
        return jsonl_load(source, error);
    return is_prose(source, sample) ? prose_load(source, error) : table_load(source, error);
}

bool text_file_load(Source *source, Error *error) {
    if (!text_to_utf8(&source->bytes, &source->options->files, error))
        return false;
    Store *utf8 = source->bytes.store;
    bool ok = load_utf8(source, error);
    store_release(utf8);
    return ok;
}
