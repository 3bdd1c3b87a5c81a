// Puts the leaves of a column together again, into lists, structs and nulls.
#pragma once

#include "runtime/data/formats/parquet/leaf.h"
#include "runtime/data/formats/parquet/meanings.h"

// A column is a field at the top, or a member of a struct at any depth within one. Such a member keeps the lists
// around it, so `messages.content` is a list of texts.
typedef struct {
    const Field *top, *member; // the same, for a whole field
    Leaf *leaves;              // the member's
    bool is_read_as_text;
} ParquetColumn;

static inline int64_t column_leaf_count(const ParquetColumn *column) {
    return column->member->end_leaf - column->member->first_leaf;
}

// Uses this many whole rows of each leaf. The result points into them and into the pool.
bool column_assemble(const ParquetColumn *column, int64_t rows, CellPool *pool, CellColumn *result, Error *error);
