// A model's graph as another framework stored it. The readers of .pt2 and ONNX files both fill this one form, and know
// nothing of the language. An operation is only a name with arguments: its meaning is a rule in a .dl file.
#pragma once

#include "common/base/error.h"
#include "common/base/types.h"
#include "common/bytes/span.h"
#include "support/map.h"
#include "support/vec.h"

#include <setjmp.h>

enum { FOREIGN_MAX_RANK = 8, FOREIGN_MAX_DEPTH = 64 };

typedef enum {
    STORED_PARAMETER,
    STORED_BUFFER,
    STORED_CONSTANT, // not part of the model's saved state
} StoredRole;

// A tensor whose elements are in the file.
typedef struct {
    const char *name;              // in full, as `blocks.0.fc.weight`.
    VEC(const char *) other_names; // of a tied weight
    StoredRole role;
    bool is_frozen;
    const TypeFacts *type;
    int rank;
    int64_t dims[FOREIGN_MAX_RANK], strides[FOREIGN_MAX_RANK]; // in elements
    int64_t count;
    const char *bytes; // they need not be aligned
} Stored;

typedef struct {
    int64_t size;       // with a symbol: its value in the example, or 0
    const char *symbol; // NULL for a constant size
    int64_t most;       // 0 where the file gives no bound
} ForeignAxis;

typedef struct {
    const char *name;
    int number;            // its place in the graph's list
    const TypeFacts *type; // NULL where the file does not say, or the value is no tensor
    int rank;              // likewise -1
    ForeignAxis axes[FOREIGN_MAX_RANK];
    Stored *stored; // or NULL
} ForeignValue;

typedef struct ForeignArgument ForeignArgument;
struct ForeignArgument {
    const char *keyword; // NULL for one given by position
    enum { GIVEN_NONE, GIVEN_BOOL, GIVEN_INT, GIVEN_FLOAT, GIVEN_STRING, GIVEN_VALUE, GIVEN_LIST } kind;
    int64_t integer;
    double real;
    const char *string;
    ForeignValue *value;
    VEC(ForeignArgument) items;
};

// A call of a module that was in progress when an operation ran.
typedef struct {
    const char *key;        // which tells this call from the module's others
    const char *path;       // `encoder.layer.0`
    const char *class_name; // `BertLayer`, or NULL
} ForeignFrame;

// The line of the original source at which one such call was.
typedef struct {
    const char *place;
    const char *assigned; // the variable that the line sets, or NULL
} ForeignLine;

typedef enum {
    RESULT_IS_NEW,
    RESULT_IS_VIEW,    // of the first argument: a change to either shows in the other
    RESULT_IS_WRITTEN, // into the first argument
    RESULT_IS_CHOSEN, // by the first argument, at compile time: the results are the second's items, or else the third's
} Aliasing;

typedef struct {
    const char *name;     // for messages
    const char *rules[2]; // what its rule may be called, the more exact first. NULL if it can have none.
    VEC(ForeignArgument) arguments;
    VEC(ForeignValue *) results; // NULL for one that is left out
    Aliasing aliasing;
    VEC(ForeignFrame) frames; // from the outermost, without the model itself
    VEC(ForeignLine) lines;   // from the model's own. There may be too few.
} Operation;

typedef struct {
    const char *name;
    ForeignValue *value;
} ForeignOutput;

typedef struct {
    const void *start;
    size_t size;
} MappedFile;

typedef enum { DIALECT_ATEN, DIALECT_ONNX } Dialect;

typedef struct {
    Arena *arena;
    const char *path;
    Dialect dialect;
    int64_t version;  // of ONNX's operators
    bool is_training; // it was exported in training mode
    VEC(ForeignValue *) values, inputs;
    VEC(Stored *) stored;
    VEC(Operation *) operations; // each after those whose results it reads
    VEC(ForeignOutput) outputs;
    VEC(const char *) warnings;
    VEC(MappedFile) files;
    // While it is read:
    Error *error;
    jmp_buf *on_error;
} ForeignGraph;

// Fills a graph from its `path`, and leaves through foreign_fail if it cannot.
typedef void ForeignReader(ForeignGraph *graph);

// The graph needs foreign_close whatever the result.
bool foreign_read(ForeignGraph *graph, Arena *arena, const char *path, ForeignReader *read, Error *error);
void foreign_close(ForeignGraph *graph);

// The first size that all inputs have, if it is a constant. Otherwise 0.
int64_t foreign_example_rows(const ForeignGraph *graph);

int64_t stored_position(const Stored *tensor, int64_t index); // in `bytes`, of the element that is so far in row order
double stored_real(const Stored *tensor, int64_t index);
int64_t stored_integer(const Stored *tensor, int64_t index); // of a tensor that holds no floats

// ---- For readers ----

// The message follows the file's name.
_Noreturn void foreign_fail(ForeignGraph *graph, const char *format, ...) PRINTF_LIKE(2);

// A file's bytes, until the graph is closed.
MappedFile foreign_map(ForeignGraph *graph, const char *path);

// Safe to show in a message.
const char *foreign_shown(const ForeignGraph *graph, const char *text);

// A copy that lives as long as the graph.
const char *foreign_text(const ForeignGraph *graph, Span text);

// `Linear`, from `torch.nn.Linear`.
const char *foreign_class_name(const ForeignGraph *graph, Span qualified);

ForeignValue *foreign_add_value(ForeignGraph *graph, const char *name);
Operation *foreign_add_operation(ForeignGraph *graph, const char *name);

// Counts a tensor's elements, and checks that they all lie within `size` bytes. Without strides, it gets row order's.
void foreign_check_stored(ForeignGraph *graph, Stored *tensor, bool has_strides, int64_t size, const char *name);

// Takes an operation's lines from a Python stack trace.
void foreign_read_trace(ForeignGraph *graph, Operation *operation, const char *trace);
