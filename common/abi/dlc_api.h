/* The interface of every library that `dlc --emit library` writes, whatever its model.
 *
 *     const dlc_api *api = NAME_dlc_api(DLC_API_VERSION);
 *
 * NAME.h declares that function. A shared library also has it as `dlc_get_api`, for dlsym. It gives NULL if the library
 * is older than this header. Later libraries serve every earlier version.
 *
 * A model is a set of weights that never changes. A context has the memory and the threads for running one, and any
 * number of contexts run at once on the same weights. Calls on one context take turns. No function prints, exits or
 * handles a signal. */
#ifndef DLC_API_H
#define DLC_API_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DLC_API_VERSION 1
#define DLC_API_MAX_RANK 9

/* ---- Data ---- */

enum {
    DLC_TYPE_BOOL = 1, /* a byte that is 0 or 1 */
    DLC_TYPE_U8,
    DLC_TYPE_U16,
    DLC_TYPE_U32,
    DLC_TYPE_U64,
    DLC_TYPE_I8,
    DLC_TYPE_I16,
    DLC_TYPE_I32,
    DLC_TYPE_I64,
    DLC_TYPE_F16,
    DLC_TYPE_BF16,
    DLC_TYPE_F32,
    DLC_TYPE_F64,
    DLC_TYPE_TIME,  /* an int64_t: microseconds since 1970. INT64_MIN is a missing one. */
    DLC_TYPE_TEXT,  /* a `const char *` in UTF-8: a text, a label or an image's path. NULL is a missing one. */
    DLC_TYPE_JSON,  /* likewise, a number, a list or an object in JSON */
    DLC_TYPE_ARRAY, /* a dlc_array, for rows that differ in shape. One whose type is 0 is missing. */
    DLC_TYPE_BYTES  /* for such a row, with one axis: the bytes of a file, such as a JPEG */
};

typedef struct {
    int32_t type, rank;
    int64_t shape[DLC_API_MAX_RANK];
    const void *values;
    const int64_t *strides; /* in bytes, and of either sign. NULL for dense row-major values, as results have. */
} dlc_array;

typedef struct {
    const char *name;
    dlc_array array;
} dlc_column;

/* As data, each column's first axis is the rows. Columns are matched to inputs, checked and converted as a
 * file's are. */
typedef struct {
    int64_t count;
    const dlc_column *columns;
} dlc_table;

/* ---- What a library holds ---- */

typedef struct {
    const char *name;
    int32_t type, rank;
    int64_t shape[DLC_API_MAX_RANK]; /* -1 for `batch`, and the bound for another size that varies */
    uint32_t varying_axes;           /* bit N is set if axis N varies */
    const char *declaration;         /* "i32[batch, length]" */
    const char *reader;              /* that makes an input from columns, such as "image"; or NULL */
    int64_t column_count;
    const char *const *columns; /* that the reader takes */
} dlc_tensor;

typedef struct {
    const char *name;
    double value;
} dlc_flag;

enum { DLC_CAN_FIT = 1, DLC_CAN_EVALUATE = 2, DLC_CAN_PREDICT = 4, DLC_CAN_GENERATE = 8, DLC_HAS_WEIGHTS = 16 };

typedef struct {
    const char *source, *source_hash, *compiler_version;
    uint32_t abilities;
    int64_t batch_size, epochs;
    int64_t input_count, output_count, weight_count, metric_count, flag_count;
    const dlc_tensor *inputs, *outputs, *weights, *metrics; /* buffers count as weights */
    const dlc_flag *flags;
    const dlc_tensor *tokens; /* the input that generation continues, or NULL */
    const char *licenses;     /* the notices of the libraries that this one contains, which must go wherever it does */
} dlc_description;

/* ---- Calls ---- */

enum { DLC_EVENT_MESSAGE = 1, DLC_EVENT_PROGRESS, DLC_EVENT_TOKEN };

typedef struct {
    int32_t kind;
    int32_t token; /* -1 if the event only has the rest of a text */
    /* A message is one line, which may start with "warning: " or "note: ". Progress has a line that describes it. A
     * token has what it adds to the text, in whole UTF-8 characters. It ends with a NUL, and lasts until the listener
     * returns. */
    const char *text;
    int64_t row;         /* of a token */
    int64_t done, total; /* of progress, which comes ten times a second at most: steps or rows */
} dlc_event;

/* Any member may be NULL. What they point to must stay unchanged until the call returns. */
typedef struct {
    /* The executable's options for the same command, with a NULL after the last: {"--decode", "guess=kind", NULL}. */
    const char *const *options;
    const dlc_table *data, *validation; /* in place of --data and --val */
    /* Is called on the caller's thread, and must not call the library. Unless it gives 0, the call stops soon. */
    int (*listen)(const dlc_event *event, void *user);
    void *user;
} dlc_call;

/* What the functions give. Later libraries may tell more kinds of failure apart. */
enum {
    DLC_OK,
    DLC_FAILED,
    DLC_WRONG_USAGE,   /* the options are wrong, or an argument is NULL */
    DLC_STOPPED,       /* by the listener */
    DLC_MISSING_COLUMN /* the data lacks a column that the command reads */
};

/* Is told why a call did not succeed. A function accepts NULL in its place. */
typedef struct {
    char message[8192];
} dlc_error;

typedef struct dlc_model dlc_model;
typedef struct dlc_context dlc_context;

typedef struct dlc_api {
    const dlc_description *(*describe)(void); /* NULL if memory has run out */

    /* Trains, and keeps a run's folder. Stopping it saves a checkpoint, from which --resume goes on. */
    int (*fit)(const dlc_call *call, dlc_error *error);
    int (*export_folder)(const dlc_call *call, dlc_error *error); /* the executable's `export` */

    /* Loads --weights, or else the embedded ones, or else draws first values from --seed. It chooses --device, and its
     * other options, which every command must take, become the defaults of later calls. Weights that only
     * `fit` would take, as a folder without the program's head, are refused when they are run. */
    int (*open_model)(const dlc_call *call, dlc_model **model, dlc_error *error);
    const char *(*device)(const dlc_model *model);
    const dlc_table *(*labels)(const dlc_model *model); /* for each input that has text labels, those in order */
    int (*save)(dlc_model *model, const char *path, dlc_error *error); /* as a safetensors file */
    void (*close_model)(dlc_model *model); /* the weights go with the last of its contexts. Accepts NULL. */

    /* A context takes its memory when it first runs a command, and again if the options change what that needs. */
    int (*open_context)(dlc_model *model, dlc_context **context, dlc_error *error);
    void (*close_context)(dlc_context *context); /* accepts NULL */

    /* These set `*result` to a table for free_table, or to NULL if they fail or write to --out.
     * An output with run-time sizes has a dlc_array for each row, and one that --decode names has text. */
    int (*predict)(dlc_context *context, const dlc_call *call, dlc_table **result, dlc_error *error);
    /* The loss and each metric over all rows, as doubles with no axis for rows. NaN is undefined. */
    int (*evaluate)(dlc_context *context, const dlc_call *call, dlc_table **result, dlc_error *error);
    /* For data, the result has each row's new `ids`, and `text` with a tokenizer. If `result` is NULL, or for --prompt
     * or --messages, it takes one text after another instead, and tells the listener of each token as it comes. */
    int (*generate)(dlc_context *context, const dlc_call *call, dlc_table **result, dlc_error *error);
    void (*free_table)(dlc_table *table); /* accepts NULL */
} dlc_api;

typedef const dlc_api *dlc_api_getter(int32_t version);

#ifdef __cplusplus
}
#endif

#endif
