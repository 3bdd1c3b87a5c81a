// The members of COCO's three lists, one at a time, as the file gives them.
#pragma once

#include "common/macros.h"
#include "runtime/images/annotations/annotations.h"

typedef enum { COCO_IMAGES, COCO_ANNOTATIONS, COCO_CATEGORIES, COCO_LIST_COUNT } CocoList;

// An id is a whole number, or else the hash of a text.
typedef struct {
    uint64_t image, category;
    double box[4]; // left, top, width and height, in pixels
    int64_t is_crowd;
} CocoAnnotation;

typedef struct {
    CocoList list;
    uint64_t id;          // of an image or a category
    Span name;            // likewise: its file_name, or its name
    double width, height; // of an image; 0 if not given
    CocoAnnotation annotation;
} CocoMember;

typedef struct {
    unsigned wanted_lists; // a mask. The others' members are not checked.
    bool (*take)(void *context, const CocoMember *member, Error *error);
    void *context;
    bool only_probes; // it gives false, with no message, once it has seen file names and another list
    // Results.
    unsigned found_lists;
    bool has_file_names; // some image has one
    bool has_ended;      // the outermost value has
} CocoVisit;

static inline bool coco_has_other_lists(const CocoVisit *visit) {
    return HAS_BIT(visit->found_lists, COCO_ANNOTATIONS) || HAS_BIT(visit->found_lists, COCO_CATEGORIES);
}

// Errors name the member, as in "annotations[7]".
bool coco_parse(Extent file, const FileOptions *options, CocoVisit *visit, Error *error);
