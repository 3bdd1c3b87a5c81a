// The files that say where an image's objects are.
#pragma once

#include "runtime/data/images/image_objects.h"
#include "runtime/data/loading/occurrences.h"
#include "runtime/images/annotations/yolo_config.h"
#include "runtime/images/codecs/image.h"

#include <math.h>

// What may be odd about a box. Each kind is told once for a set.
typedef enum { ODD_FLAT, ODD_CUT, ODD_FROM_ZERO, ODD_FRACTIONS, ODD_MORE_CORNERS, ODDITY_COUNT } OddityKind;

typedef struct {
    const char *path; // of the file being read
    ImageSize image;  // the size of its image, upright; or zeros if that is unreadable, and only the classes matter
    bool has_size;    // the file states that size too
    const DataOptions *options;
    const YoloClasses *classes; // for yolo_read
    Objects objects;            // are added to this
    Occurrences oddities[ODDITY_COUNT];
} Annotations;

// Their errors lack the file's name.
bool voc_read(Extent file, Annotations *annotations, Error *error);
bool icdar_read(Extent file, Annotations *annotations, Error *error);
bool yolo_read(Extent file, Annotations *annotations, Error *error);

// Fails unless the size that the annotations state in `field` is the upright image's. Zeros state none.
bool check_stated_size(Annotations *annotations, double width, double height, const char *field, Error *error);

// Cuts the object's box to the image, gives it corners, and adds to a mask of OddityKind. The message of a failure
// starts with a verb, for the caller to put the box before.
bool fit_box(Object *object, ImageSize image, unsigned *oddities, Error *error);

static inline void oddity_count(Annotations *annotations, OddityKind kind, int64_t line) {
    Occurrences *oddity = &annotations->oddities[kind];
    if (oddity->count++ == 0)
        snprintf(oddity->first.text, sizeof oddity->first.text, "line %jd of %s", line, annotations->path);
}

// Whether places that should be pixels all lie within the first one, as fractions of the image would.
static inline bool look_like_fractions(const double *places, int count) {
    bool has_fraction = false;
    for (int i = 0; i < count; i++) {
        if (places[i] > 1)
            return false;
        has_fraction |= places[i] != floor(places[i]);
    }
    return has_fraction;
}
