// Which weights to load, from where, and for what.
#pragma once

#include "common/bytes/file_set.h"

#include <stdint.h>

// Renames the tensors whose names start with `from`.
typedef struct {
    const char *from, *to;
} PrefixMap;

typedef struct {
    const char *path;   // a safetensors file, or a folder or an index of them, unless `table` is set
    const void *memory; // if not NULL, that file's bytes, and `path` only names it in messages
    int64_t memory_bytes;
    const char *table; // the one weight that an NPY, word2vec or GloVe file fills
    const char *words; // a file with the word for each row of that table, or NULL
    const PrefixMap *maps;
    int map_count;
} WeightSource;

typedef struct {
    const WeightSource *sources; // a later one replaces what an earlier one gave
    int count;
    // Skip what is missing, misshapen or unknown, and say so. The session must have been initialised.
    bool partial;
    bool for_training;       // it has been initialised, and its step count stays; otherwise it takes the file's
    bool averaged;           // take a checkpoint's moving averages in place of its weights
    bool resuming;           // take the optimiser's state and the step count too
    bool for_validation;     // put the weights where validation reads them, which with `ema` is in the moving averages
    bool for_embedding;      // the compiler asks, so an error gives no advice on the executable's flags
    bool only_headers;       // no tensor will be loaded, so none is verified
    bool keeps_meanings;     // leave the session's label maps and orders of columns alone
    const FileSet *replaced; // the files that the command will write over, or NULL. Unless it trains, they are refused.
    bool *read_replaced;     // if it trains, this is set instead
    bool *has_new_layers;    // is set to whether a published folder lacks a head, unless it is NULL
    struct Base *base;       // what earlier loads gave a program with adapters, to be brought up to date; or NULL
} WeightsRequest;
