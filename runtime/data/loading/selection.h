// Which of a file's named columns make up an input.
#pragma once

#include "runtime/data/loading/loading.h"

typedef struct {
    int64_t *columns; // for free()
    int64_t count, capacity;
    bool for_reader; // they hold the text or the image that the input is made from
} Selection;

// Whether two names are equal but for case and the choice of ' ', '-' or '_'.
bool names_match(Span a, Span b);

// Adds the target's columns: those that --input lists, or the one with its name, or a numbered run with its name,
// such as x_0 to x_9. Adds none if the file has none of them. Fails if it has only some, or the choice is in doubt.
// An input with a reader takes the reader's columns; a file without those may have its finished values instead.
bool select_columns(const Target *target, const Span *names, int64_t count, Selection *selection, Error *error);

// The same for a file of arrays, where an input is always one array. Gives -1 in `index` if there is none.
bool select_array(const Source *source, const Target *target, const Span *names, int64_t count, int64_t *index,
                  Error *error);

// Leaves a hint in the target that the names lack: a run of the right length, or else the names themselves.
void hint_columns(const Source *source, Target *target, const Span *names, int64_t count);

Description describe_names(const Span *names, int64_t count);

// A name that ends with a number, as in pixel12, x_3 and x[3].
typedef struct {
    Span stem;
    int64_t number;
    int digits;
} NumberedName;

// Whether the text is a range such as pixel1..pixel784, with one stem and numbers that rise.
bool split_numbered_range(Span text, NumberedName *first, NumberedName *last);
