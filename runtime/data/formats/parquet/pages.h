// Goes through the pages of one leaf in one row group, and decodes their levels and values a few at a time.
#pragma once

#include "common/bytes/store.h"
#include "runtime/data/formats/parquet/buffer.h"
#include "runtime/data/formats/parquet/codecs.h"
#include "runtime/data/formats/parquet/runs.h"
#include "runtime/data/formats/parquet/schema.h"
#include "runtime/data/options/options.h"

// What the leaves of a file share.
typedef struct {
    Extent bytes; // all before the footer
    const DataOptions *options;
    Codecs codecs;
    Buffer packed;
    int64_t expanded_bytes; // of all that has been decoded, which may not be out of proportion to the file
} PageFile;

// Counts decoded bytes, and fails if they are too many.
bool page_file_count(PageFile *file, int64_t bytes, Error *error);

// Set `file` and `field` in a zeroed one.
typedef struct {
    PageFile *file;
    const Field *field;
    int64_t codec, offset;
    int64_t entries_left, page_entries_left; // not yet taken: of the row group, and of the current page

    Buffer page, plain;
    Runs definitions, repetitions;
    Span values; // if they are plain
    Runs places; // otherwise
    bool uses_places, has_dictionary;
    Buffer dictionary_page, dictionary; // the second has the decoded values
} Pages;

// Starts on a row group's chunk of the leaf.
bool pages_start(Pages *pages, const ThriftStruct *chunk, Error *error);

// Goes on to the next page that has entries. Byte arrays that were taken from the last one are lost.
bool pages_next(Pages *pages, Error *error);

// Takes entries from the current page. Levels are only written if the leaf has them. Gives the number of values that
// belong to them, or -1 on failure.
int64_t pages_take_levels(Pages *pages, int64_t count, uint8_t *definitions, uint8_t *repetitions, Error *error);
bool pages_take_values(Pages *pages, int64_t count, char *values, Error *error);

void pages_free(Pages *pages);
