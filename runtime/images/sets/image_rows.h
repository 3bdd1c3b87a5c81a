// Turns image files, with their classes, annotations and masks, into a source's rows.
#pragma once

#include "runtime/data/loading/records.h"
#include "runtime/images/annotations/coco.h"
#include "runtime/images/sets/masks.h"

// The columns beside `file` and the masks.
typedef enum {
    IMAGES_ALONE,
    IMAGES_WITH_CLASSES, // `label`
    IMAGES_WITH_NUMBERS, // the same, but the classes are called 0, 1 and so on
    IMAGES_WITH_VOC,     // the columns of objects
    IMAGES_WITH_ICDAR,
    IMAGES_WITH_COCO,
    IMAGES_WITH_YOLO,
} ImageColumns;

typedef struct {
    Records records;
    ImageColumns columns;
    Annotations annotations;
    const CocoSet *coco; // for IMAGES_WITH_COCO, with the image that is added next
    const CocoEntry *coco_image;
    int64_t unlabelled; // YOLO's images without a file of labels
    Span *names;        // of the columns. Those of image readers come after the fixed ones.
    Cell *cells;
    MaskFinder *masks; // by column. One without a target has the image's own path.
    int64_t fixed_count, count;
} ImageRows;

// Close the rows whatever the result.
bool image_rows_open(ImageRows *rows, Source *source, ImageColumns columns, Error *error);
void image_rows_close(ImageRows *rows);

// `detail` is the image's class, or the path of its annotations.
bool image_rows_add(ImageRows *rows, const char *path, const char *detail, Error *error);

// Says that every image of each folder will be added, so that a mask which is left over is an error.
void image_rows_expect_whole_folders(ImageRows *rows);

// Call after the last row.
bool image_rows_finish(ImageRows *rows, Error *error);
