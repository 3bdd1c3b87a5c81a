// The columns that a Parquet file offers: its fields, the members of their structs, and what its folders' names say.
#pragma once

#include "runtime/data/formats/parquet/assembly.h"

// Starts as all zeros.
typedef struct {
    Span *names;
    ParquetColumn *items; // one without `top` has the same value in every row
    Cell *constants;      // that value
    int64_t count, name_capacity, item_capacity, constant_capacity;
    CellPool texts;
    int64_t text_bytes;
} ParquetColumns;

// `partitions` is the part of the file's path whose folders may be named as Spark does it: "year=2024/part-0.parquet".
bool parquet_columns_list(ParquetColumns *columns, const Field *root, const char *partitions, Error *error);

// Gives a column its leaves.
bool parquet_column_open(ParquetColumn *column, PageFile *file, Error *error);

void parquet_columns_free(ParquetColumns *columns);
