// A reader turns the cells of some columns into the rows of one input. It knows nothing of the file that had them.
//
// To add one, define `const Reader dlc_NAME_reader` in a file of runtime/data/readers/, and list it in
// common/abi/readers.def. Only the description of a program that uses it refers to it, so no other links it.
#pragma once

#include "runtime/data/loading/selection.h"
#include "runtime/data/values/cell.h"
#include "runtime/data/values/list.h"

typedef struct Records Records;

// One target, as one source supplies it.
typedef struct {
    Records *records;
    Target *target;
    const Reader *reader;
    Selection selection; // its columns, among the source's
    void *state;         // the reader's own
    int64_t item;        // a reader that fails sets this to the one of the selected columns that is at fault

    bool takes_blank_rows; // `open` sets this if it can read a row in which every value is missing

    // The row being made, after binding_allocate_row.
    double *values;
    ListFit fit;
    char *pending; // rows in the column's type, which go to it together
    int64_t pending_rows, pending_capacity;
} Binding;

// What a reader takes beside its rows, at the most.
typedef struct {
    int64_t kept;
    int64_t converting; // for a while, and never at the same time as another
} ReaderMemory;

enum { READER_ROWS_AT_ONCE = 256 };

// Every function but `read` may be NULL.
struct Reader {
    const char *material; // for messages: "it is made from the MATERIAL of ..."
    bool takes_any_text;  // so that a line of a header would pass for a row
    bool takes_missing;   // so that a row need not name its columns
    bool names_own_files; // in its errors
    const char *alias[2]; // in place of a column with the first name, one with the second is taken if there is one

    // For each source, in this order. `close` is called even after a failure.
    bool (*open)(Binding *binding, Error *error);
    bool (*read)(Binding *binding, const Cell *cells, Error *error); // one row, with a cell for each of its names
    bool (*end)(Binding *binding, Error *error);
    void (*close)(Binding *binding);

    // A short cut for `read`: writes up to READER_ROWS_AT_ONCE rows of arrays from binding_next_row on. If any needs
    // more care, it gives false and leaves no trace, and they are read one by one.
    bool (*take_arrays)(Binding *binding, const CellColumn *columns, int64_t first, int64_t count);
    bool (*take_cells)(Binding *binding, const Cell *cells, int64_t count); // the same, for one column of cells

    // After the last source.
    bool (*finish)(Dataset *dataset, Target *target, Error *error);

    // A reader that must see all the rows first, as one that learns does, keeps raw ones meanwhile. `start` gives the
    // target a column for those, before the first source. `convert` makes the input's rows from them, once it is known
    // which are held out. `release` follows, even after a failure.
    bool (*start)(Dataset *dataset, Target *target, Error *error);
    bool (*convert)(Dataset *dataset, Target *target, Column *finished, Error *error);
    void (*release)(Target *target);
    ReaderMemory (*memory)(const DlcReader *reader);
};

#define READER(NAME, name) extern const Reader dlc_##name##_reader;
#define ENCODER(KIND, name)
#include "common/abi/readers.def"

// For an input that is its column's values, and for the id column.
extern const Reader plain_reader, id_reader;

// ---- converting.c: these call every target's `start`, `convert`, `release` and `memory`. ----

bool readers_start(Dataset *dataset, Error *error);
bool readers_convert(Dataset *dataset, Error *error);
void readers_release(Dataset *dataset);
int64_t readers_planned_bytes(const DatasetRequest *request);

// ---- binding.c: what readers share. ----

static inline const Cell *binding_cell(const Binding *binding, const Cell *cells, int64_t item) {
    return &cells[binding->selection.columns[item]];
}

// Makes room for a row of the target's column. It serves as `open`.
bool binding_allocate_row(Binding *binding, Error *error);

// Converts `values`, which have the shape of `fit` if the input is ragged, and adds them as a row.
bool binding_add_values(Binding *binding, Error *error);

// Where rows of fixed size may be written in the column's type instead, and the call that then adds them.
static inline void *binding_next_row(const Binding *binding) {
    return binding->pending + binding->pending_rows * binding->target->column.row_bytes;
}

bool binding_add_rows(Binding *binding, int64_t count, Error *error);
bool binding_flush(Binding *binding, Error *error);

// Counts the row that is being added.
void binding_count_row(const Binding *binding, Occurrences *rows);
