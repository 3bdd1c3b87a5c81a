// A whole program: what it declares, and its entries.
#pragma once

#include "common/abi/adapter.h"
#include "ir/entry.h"

typedef struct {
    const char *name;
    Type type;
    Shape shape;
    Location at;
} Declaration;

typedef struct {
    Declaration tensor;
    DlcStateRole role;
    bool trained; // a weight that is not frozen
    int owner;    // for an optimiser's state or an average: the weight's number. Otherwise -1.
    Place place;
    Op combiner;        // of an accumulator that keeps no rows: ADD, MAXIMUM or MINIMUM
    bool is_scattered;  // a sum over micro-batches that --shard totals over the ranks in pieces
    int64_t slabs;      // see DlcState
    Shape piece;        // with slabs: what graphs read and write in the tensor's place
    DlcStorage compact; // see DlcState
} State;

typedef struct {
    const char *name;
    double value;
} Flag;

// What a failed CHECK reports: "FILE:LINE: <before> <value> <after>".
typedef struct {
    Location at;
    DlcFaultKind kind;
    const char *before, *after;
} Site;

typedef struct {
    Declaration tensor; // as one batch gives it
    DlcGathering gathering;
} Partial;

// A value that explains a metric, such as a count of true positives. It is computed like a metric.
typedef struct {
    const char *name;
    Location at;
    int explains;              // the number of the metric that this is a detail of, or -1 for a metric itself
    const char *why_undefined; // what NaN means, or NULL
    const char *mixes_rows_at; // "FILE:LINE", if it is only a row-weighted mean over batches
    Shape shape;
    int label_input; // these two are as in DlcMetric
    bool is_confusion;
} Metric;

typedef struct {
    const char *name;
    Dim size;
    bool is_masked;
    Location at;
} DeclaredSize;

// What the run-time sizes of a batch must satisfy for a task to run: see DlcRequirement.
typedef struct {
    DlcTask task;
    Dim slack;
    Location at;
    const char *text;
} Requirement;

// What a `generate` block says. All zero without one.
typedef struct {
    Location at;
    int tokens; // the input
    int64_t most_tokens, vocabulary;
    VEC(int64_t) stop_tokens;
    Dim seen, new; // the tokens so far, and those of them that a step is given. Set by passes/generation/generation.c.
} Generation;

typedef struct Model {
    Arena *arena;
    VEC(const SourceFile *) files; // the user's, the main one first
    VEC(const char *) text_files;  // the paths of those that readers embed
    SizeTable *sizes;
    VEC(DeclaredSize) declared_sizes;
    VEC(Requirement) requirements;
    VEC(Declaration) inputs;
    VEC(DlcReader) readers; // one for each input, or none at all
    VEC(Declaration) outputs;
    VEC(State) states;
    VEC(DlcTie) ties;
    VEC(DlcInputLink) input_links;
    VEC(DlcAdapter) adapters;
    const char *export_config; // what `exports_as` was given, as JSON: see DlcProgram.export_config
    VEC(Flag) flags;
    VEC(Flag) rates; // see DlcProgram
    VEC(Metric) metrics;
    VEC(Partial) partials;
    VEC(Site) sites;
    Generation generation;
    int64_t batch_size, epochs; // the batch size is also the passes' guess at `batch`
    double ema_decay;           // 0 without a moving average
    int best_metric;            // the metric that selects the best weights, or -1 for the loss
    bool best_is_lowest;
    const char *loss_mixes_rows_at;             // as for a metric
    const char *why_no_micro_batches;           // "FILE:LINE: ...", if a training step cannot be split by rows
    bool scores_at_one_size;                    // see DlcProgram
    bool evaluates_in_parts, predicts_in_parts; // with the results of whole batches
    // The front end leaves METRICS and VALIDATE to passes: its EVAL graph has the metrics as results, with a JOIN
    // wherever one reads a tensor that was made outside it.
    Entries entries;
    Map decomposed; // what passes/decompose/decompose.c made of each graph, which serves the next target too
} Model;

// A leaf of `graph` that reads the state with this number.
Node *model_read_state(const Model *model, Graph *graph, int state);

// The number of this site, which is added if it is new.
int model_add_site(Model *model, Site site);
