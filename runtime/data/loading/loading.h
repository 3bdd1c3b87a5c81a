// What formats and readers share while a data set is opened.
//
// Errors gain their place on the way out: a cell's cause, then its row and column, then the file's name.
#pragma once

#include "common/bytes/encoding.h"
#include "runtime/data/labels/label_map.h"
#include "runtime/data/loading/occurrences.h"
#include "runtime/data/loading/request.h"
#include "runtime/data/storage/column.h"
#include "runtime/data/storage/ids.h"
#include "runtime/data/storage/origins.h"
#include "runtime/data/values/row_shape.h"

// The rows of an input that are encoded images: see image_column.h.
typedef struct {
    Store *places, *details; // NULL while there are none
    int64_t most_decoding_bytes;
    Description largest;
    Occurrences turned_from_shapes; // by EXIF data, while it is not known which way up their boxes are
} ImageColumn;

// See unreadable_images.h.
typedef struct {
    int64_t *rows; // as the sources number them; once they are taken out, ascending and each once
    int64_t count, capacity;
    Error list; // a line for each of the first `listed`
    int64_t listed;
} UnreadableImages;

// What has been seen of an input with a slot for each object on an image.
typedef struct {
    int64_t rows, most;
    int64_t crowded_rows, first_crowd; // those with more objects than slots, and how many the first has
    Description first_crowded_at;
} ObjectCounts;

// Follows the place of such a row in a message.
#define NUMBERED_ROW_ADVICE                                                                                            \
    "counts up from 0, like the header that pandas gives to unnamed columns; if it is one, add --skip-lines 1"

typedef struct Reader Reader;

// Something that the files can supply: an input, or a column of ids.
typedef struct {
    const char *name;
    const DlcTensor *tensor; // NULL for ids
    bool used;
    bool optional;              // it is read only to count the rows
    bool supplied;              // by some file
    const char *wanted_columns; // as --input gave them, or NULL
    const DlcReader *reader;    // NULL for a plain input
    const Reader *plain_reader; // for a file that has its finished values; NULL if it may not
    void *state;                // that of a reader which keeps raw rows
    Column column;
    IdColumn ids;
    IdReader *earlier_ids; // to compare with those of a later file that adds inputs
    bool compares_ids;
    ImageColumn images;
    ObjectCounts objects;
    LabelMap *labels;
    bool learns_labels; // the map is new, and takes each label that it meets
    int64_t padding;    // see DlcReader
    const char *padding_warning;
    Occurrences dotted_labels; // with a final full stop that the map's lack
    Occurrences cut_texts, cut_lists, padded_lists, non_finite, trimmed_ids, rows_without_labels;
    bool has_conversations;
    // Signs that a table without a header has one after all.
    Description numbered_row; // the place of a first row that is 0, 1, 2, ...; or empty
    bool starts_without_header, first_label_recurs;
    Description first_label_at;
    Description hint; // should no file have it: what came closest
    bool hint_is_flag;
} Target;

struct Dataset {
    DatasetRequest request;
    Target *targets; // the inputs, then any columns of ids
    int64_t target_count;
    int64_t rows;
    Column held_out; // a bool for each row, from which readers learn nothing if it is set; or no rows at all
    // If rows are held out: the numbers, in the targets' columns, of the set's own rows and of the others.
    Column own_rows, held_out_rows;
    uint64_t split_hash;
    bool is_borrowed; // it is another set's held-out rows, and shares all that it points to
    int64_t files_in_place;
    Origins origins;
    UnreadableImages unreadable;
};

// Whether it is an input that the program declares, rather than a hidden one.
static inline bool target_is_declared(const Target *target) {
    return !target->reader || !dlc_reader_is_hidden(target->reader->kind);
}

// Accepts NULL.
static inline bool reader_is_tokenizer(const DlcReader *reader) {
    return reader && reader->kind == DLC_READER_TOKENIZER;
}

static inline bool input_is_image(const DatasetRequest *request, int64_t input) {
    return request->readers && dlc_reader_takes_images(request->readers[input].kind);
}

static inline bool input_is_label_image(const DatasetRequest *request, int64_t input) {
    return request->readers && request->readers[input].kind == DLC_READER_LABEL_IMAGE;
}

// One FILE or NAME=FILE.
typedef struct Source {
    Dataset *dataset;
    const DataOptions *options;
    const char *path;
    const char *partitions;   // of a shard: the end of its path that was found, not given. Otherwise NULL.
    Extent bytes;             // not compressed
    Target *named;            // by NAME=, or NULL
    int64_t first_row;        // of the set that this file's rows become; -1 until it supplies an input
    const Column *filled;     // one of the columns that it adds rows to, or NULL
    int64_t supplied;         // the targets that it has, used or not
    const char *row_name;     // the file that the row being added comes from, if it has one of its own
    bool objects_fit_upright; // those of the row being added are known to be placed on the upright image
    bool has_inputs, has_numbered_objects;
    const bool *is_taken; // by target: it has had its rows from another part of this source. Or NULL.
} Source;

// ---- source.c ----

// Sets the path and the named target from FILE or NAME=FILE.
bool source_split_argument(Source *source, const char *argument, Error *error);

// In any case, and before any ".gz".
bool name_ends_with(const char *path, const char *ending);

// Whether the source may supply the target. Ask in the order of the targets.
bool source_offers(const Source *source, const Target *target);

// Records that the source has a target, before any of its rows are added. Sets whether to read it.
bool source_claim(Source *source, Target *target, bool *wanted, Error *error);

bool source_add_id(const Source *source, Target *target, Span id, bool is_text, Error *error);

// For a file without names: the target that NAME=, the file's own name or the lack of a choice points to.
Target *source_sole_target(Source *source, Error *error);

// Fails, listing what the file has and what the program needs.
bool source_refuse_names(const Source *source, const Span *names, int64_t count, const char *noun, Error *error);

// ---- target.c ----

int64_t target_rows(const Target *target);

Description describe_row(const Source *source, int64_t row); // "row 7 of train.csv"

// Whether a row is one number, which a text label can stand for.
bool target_is_scalar(const Target *target);

// After the last source: settles its labels, and tells the user what was done to the values.
bool target_finish(Dataset *dataset, Target *target, Error *error);

// ---- text_labels.c ----

// Such as "NA", "?" and a spreadsheet's "#DIV/0!".
bool marks_missing_value(Span text);

// The number for a label. The first one of a training set starts a map.
bool target_label_number(Source *source, Target *target, Span label, int64_t row, double *number, Error *error);

// The same for a name that is surely a class, whatever it spells. Those of objects count from 1, since 0 pads.
bool target_class_number(Source *source, Target *target, Span name, bool of_object, double *number, Error *error);

// Fails if plain numbers in an array cannot stand beside the target's labels.
bool target_accept_numbers(const Source *source, const Target *target, Error *error);

// Puts new labels in order, and renumbers the rows to match.
bool target_settle_labels(const Dataset *dataset, Target *target, Error *error);
