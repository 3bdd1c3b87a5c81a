#include "runtime/checkpoint/vectors.h"

#include "common/bytes/encoding.h"
#include "common/bytes/text_index.h"
#include "runtime/checkpoint/word_lines.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char SPACES[] = " \t";

typedef struct {
    const VectorRequest *request;
    WordLines lines, word_list;
    int64_t declared; // the count on word2vec's first line, or -1
    enum { WORDS_UNKNOWN, WORDS_PRESENT, WORDS_ABSENT } words;
    bool all_numbered; // every line starts with a whole number
    TextIndex row_of_word;
    bool *is_filled;
    int64_t broken_line; // the first whose word has no row and is not UTF-8
    float *values;
} Reader;

static int64_t count_fields(const char *text) {
    int64_t count = 0;
    for (text += strspn(text, SPACES); *text; text += strspn(text, SPACES)) {
        text += strcspn(text, SPACES);
        count++;
    }
    return count;
}

static bool is_whole_number(const char *field) {
    size_t digits = strspn(field, "0123456789");
    return digits && digits == strcspn(field, SPACES);
}

static char *next_field(char *field) {
    field += strcspn(field, SPACES);
    return field + strspn(field, SPACES);
}

static bool read_number(const char *field, float *value) {
    char *end;
    *value = strtof(field, &end);
    return end != field && end == field + strcspn(field, SPACES) && isfinite(*value);
}

// Fills reader->values and leaves the word, if any, as the line's text. Some of GloVe's words contain spaces.
static bool parse_vector(Reader *reader, Error *error) {
    char *field = reader->lines.text + strspn(reader->lines.text, SPACES), *word_end = reader->lines.text;
    int64_t width = reader->request->width, fields = count_fields(field);
    float ignored;
    if (reader->words == WORDS_UNKNOWN)
        reader->words =
            fields == width && reader->declared < 0 && read_number(field, &ignored) ? WORDS_ABSENT : WORDS_PRESENT;
    reader->all_numbered &= is_whole_number(field);
    int64_t numbers = fields - (reader->words == WORDS_PRESENT);
    bool fits = reader->words == WORDS_PRESENT ? numbers >= width : numbers == width;
    for (int64_t i = 0; fits && i < fields - width; i++, field = next_field(field)) {
        fits = i == 0 || !read_number(field, &ignored);
        word_end = field + strcspn(field, SPACES);
    }
    if (!fits)
        return FAIL(error, "the line has %lld numbers, and a row of the table has %lld", (long long)numbers,
                    (long long)width);
    for (int64_t i = 0; i < width; i++, field = next_field(field))
        if (!read_number(field, &reader->values[i]))
            return FAIL(error, "'%.*s' is not a finite number", (int)strcspn(field, SPACES), field);
    *word_end = '\0';
    return true;
}

// Two whole numbers are word2vec's first line, unless they could be a vector and the second is not the width.
static bool is_count_line(const Reader *reader) {
    char *text = reader->lines.text;
    return reader->lines.number == 1 && count_fields(text) == 2 && is_whole_number(text) &&
           is_whole_number(next_field(text)) &&
           (reader->request->width > 2 || strtoll(next_field(text), NULL, 10) == reader->request->width);
}

static bool is_utf8(const char *word) {
    return word[span_utf8_length(span_of(word))] == '\0';
}

static bool is_ascii(const char *word) {
    while ((signed char)*word > 0)
        word++;
    return *word == '\0';
}

static bool store_vector(Reader *reader, VectorReport *report, Error *error) {
    const VectorRequest *request = reader->request;
    int64_t row = report->vectors;
    if (report->matching == VECTORS_BY_NUMBER) {
        row = strtoll(reader->lines.text, NULL, 10);
        if (row >= request->rows || reader->is_filled[row])
            return FAIL(error, "row %s %s", reader->lines.text,
                        row >= request->rows ? "is beyond the table's end" : "comes twice");
    } else if (report->matching == VECTORS_BY_WORD) {
        const int64_t *found = text_index_find(&reader->row_of_word, span_of(reader->lines.text));
        row = found ? *found : request->rows;
        if (!found && !reader->broken_line && !is_utf8(reader->lines.text))
            reader->broken_line = reader->lines.number;
    }
    if (row >= request->rows || reader->is_filled[row])
        return true;
    reader->is_filled[row] = true;
    report->filled_rows++;
    return request->store(request->context, row * request->width, reader->values, request->width, error);
}

static bool read_pass(Reader *reader, bool stores, VectorReport *report, Error *error) {
    WordLines *lines = &reader->lines;
    word_lines_rewind(lines);
    for (report->vectors = 0; word_lines_next(lines, error);) {
        if (lines->at_end)
            return true;
        if (is_count_line(reader)) {
            reader->declared = strtoll(lines->text, NULL, 10);
        } else if (*lines->text) {
            if (!parse_vector(reader, error) || (stores && !store_vector(reader, report, error)))
                return word_lines_fail(lines, error);
            report->vectors++;
        }
    }
    return false;
}

static bool read_words(Reader *reader, Error *error) {
    const VectorRequest *request = reader->request;
    WordLines *lines = &reader->word_list;
    if (!word_lines_open(lines, request->words_path, error))
        return false;
    while (word_lines_next(lines, error)) {
        if (lines->at_end)
            return true;
        if (!*lines->text || text_index_find(&reader->row_of_word, span_of(lines->text)))
            continue;
        if (lines->number > request->rows)
            return FAIL(error, "%s has more words than the table's %lld rows", lines->path, (long long)request->rows);
        if (!text_index_put(&reader->row_of_word, span_of(lines->text), lines->number - 1, error))
            return false;
    }
    return false;
}

// Words are compared as bytes, so their encoding matters only where it may be why a word has no vector.
static bool check_encodings(const Reader *reader, Error *error) {
    const VectorRequest *request = reader->request;
    for (const TextItem *item = NULL; (item = text_index_next(&reader->row_of_word, item));) {
        const char *word = item->key.text;
        int64_t row = item->number;
        if (reader->is_filled[row])
            continue;
        if (!is_utf8(word))
            return FAIL(error, "%s:%jd: %s is not UTF-8, and has no vector; " SAVE_AS_UTF8, request->words_path,
                        row + 1, describe_span(span_of(word)).text);
        if (reader->broken_line && !is_ascii(word))
            return FAIL(error,
                        "%s:%jd: the word is not UTF-8, which may be why %s has no vector; " SAVE_AS_UTF8
                        ", or remove such lines",
                        request->path, reader->broken_line, describe_span(span_of(word)).text);
    }
    return true;
}

static bool choose_matching(Reader *reader, VectorReport *report, Error *error) {
    const VectorRequest *request = reader->request;
    if (!report->vectors)
        return FAIL(error, "%s has no vectors", request->path);
    if (reader->declared >= 0 && reader->declared != report->vectors)
        return FAIL(error, "%s has %lld vectors, but its first line says %lld", request->path,
                    (long long)report->vectors, (long long)reader->declared);
    if (reader->words == WORDS_ABSENT && reader->all_numbered)
        return FAIL(error,
                    "%s seems to have a row's number and %lld values on each line, and a row of the table has %lld",
                    request->path, (long long)request->width - 1, (long long)request->width);
    if (reader->words == WORDS_ABSENT && request->words_path)
        return FAIL(error, "%s has no words to match with those of %s", request->path, request->words_path);
    if (request->words_path) {
        report->matching = VECTORS_BY_WORD;
        return read_words(reader, error);
    }
    report->matching = reader->all_numbered ? VECTORS_BY_NUMBER : VECTORS_IN_ORDER;
    return true;
}

bool vectors_read(const VectorRequest *request, VectorReport *report, Error *error) {
    Reader reader = {
        .request = request,
        .declared = -1,
        .all_numbered = true,
        .is_filled = allocate(request->rows, sizeof(bool), error),
        .values = allocate(request->width, sizeof(float), error),
    };
    *report = (VectorReport){0};
    bool ok = reader.is_filled && reader.values && word_lines_open(&reader.lines, request->path, error) &&
              read_pass(&reader, false, report, error) && choose_matching(&reader, report, error) &&
              read_pass(&reader, true, report, error) && check_encodings(&reader, error);
    text_index_free(&reader.row_of_word);
    word_lines_close(&reader.lines);
    word_lines_close(&reader.word_list);
    free(reader.is_filled);
    free(reader.values);
    return ok;
}
