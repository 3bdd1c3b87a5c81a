// The way to everything that needs libjpeg, libpng, expat, yajl or libyaml. Only a program with an image reader
// refers to this table, so the others are linked without those libraries. docs/reference/images.md says what is read.
//
// In this folder:
//   image_column.c       where each row's encoded image lies
//   image_threads.c      the threads that decode a batch
//   image_doubts.c       warnings of images that decode, but perhaps not as meant
//   unreadable_images.c  the images that do not: listed together, or their rows skipped
//   image_objects.c      an image's objects, as rows of the inputs `boxes`, `polygons`, `labels` and `difficult`
//   image_example.c      TensorFlow's names for images and objects
// Behind the table, in runtime/images/, of which this folder includes nothing:
//   sets/         from folders and lists to rows: sources.h has the layouts, and masks.h pairs images with masks
//   annotations/  the files that say where objects are: Pascal VOC, COCO, YOLO and ICDAR
//   codecs/       from an encoded image to an input's row
//   drawing/      the files of `predict --draw` and `--masks`. Only canvas.c and what it uses are behind the table.
#pragma once

#include "runtime/data/images/image_doubts.h"
#include "runtime/data/images/image_example.h"
#include "runtime/data/loading/format.h"

typedef struct {
    int64_t decoding_bytes; // the memory that it takes to make a row of the input
    int64_t width, height;  // upright
    int orientation;        // EXIF's
    RowShape shape;         // of that row
    bool is_cut;            // to the bound of a run-time size
} ImageFacts;

// One image's row of an output that is drawn.
typedef struct {
    int64_t count, width; // the slots, and the values in each: 4 for a box, or 8 for corners
    const float *places;
    const float *scores;   // may be NULL
    const int32_t *labels; // likewise
    const LabelMap *names; // of the labels; likewise
    float min_score;
} Shapes;

// A class for each pixel.
typedef struct {
    const void *values;
    int64_t type; // DLC_I32, or one of a byte
    int64_t height, width, row_stride;
    const LabelMap *names; // may be NULL
} Mask;

// What is drawn on one image. Any part may be all zeros.
typedef struct {
    Shapes shapes, true_shapes;
    Mask mask, true_mask;
} Overlay;

// Each PNG that an executable writes has this text near its start.
#define PNG_MAKER_KEY "Software"
#define PNG_MAKER "dlc"

struct ImageSupport {
    // These load a source: a folder of images, one image, and a text, if it is a set's list or its description.
    bool (*load_folder)(Source *source, Error *error);
    bool (*load_image)(Source *source, Error *error);
    bool (*load_text)(Source *source, bool *is_of_images, Error *error);

    // Finds the faults of an image that show without decoding it, and one that is cut short.
    bool (*check)(Extent file, const Target *target, ImageFacts *facts, Error *error);

    // Makes one row of the input. Several threads may call it at once.
    bool (*decode)(Extent file, const Target *target, uint8_t *row, ImageDoubts *doubts, Error *error);

    bool (*draw)(Extent file, const Overlay *overlay, FILE *png, Error *error);
    bool (*write_mask)(Extent file, const Mask *mask, FILE *png, Error *error);

    // See image_objects.h and image_example.h.
    bool (*read_objects)(Binding *binding, const Cell *cell, Error *error);
    bool (*complete_example)(ImageExample *example, Records *records, NamedCells *row, Error *error);

    const char *notices; // of those libraries
};

extern const ImageSupport dlc_image_support;

static inline bool is_jpeg(FileHead head) {
    return head.count >= 3 && memcmp(head.bytes, "\xFF\xD8\xFF", 3) == 0;
}

static inline bool is_png(FileHead head) {
    return head.count >= 8 && memcmp(head.bytes, "\x89PNG\r\n\x1A\n", 8) == 0;
}
