// Turns image files, with their classes or their annotations, into a source's rows.
#pragma once

#include "runtime/data/loading/records.h"
#include "runtime/images/annotations.h"

// The columns beside `file`.
typedef enum {
    IMAGES_ALONE,
    IMAGES_WITH_CLASSES, // `label`
    IMAGES_WITH_NUMBERS, // the same, but the classes are called 0, 1 and so on
    IMAGES_WITH_VOC,     // the columns of objects
    IMAGES_WITH_ICDAR,
} ImageColumns;

typedef struct {
    Records records;
    ImageColumns columns;
    Annotations annotations;
} ImageRows;

// Close the rows whatever the result.
bool image_rows_open(ImageRows *rows, Source *source, ImageColumns columns, Error *error);
void image_rows_close(ImageRows *rows);

// `detail` is the image's class, or the path of its annotations.
bool image_rows_add(ImageRows *rows, const char *path, const char *detail, Error *error);

// Call after the last row.
bool image_rows_finish(ImageRows *rows, Error *error);
