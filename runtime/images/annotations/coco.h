// COCO's JSON: one object, with lists of `images`, `annotations` and `categories` in any order.
//
// The file is streamed, since most of it is outlines that are not needed. The annotations wait in a scratch store.
#pragma once

#include "runtime/images/annotations/annotations.h"

typedef struct {
    uint64_t id;
    char *name;           // an image's file_name, or a category's name
    double width, height; // of an image; 0 if not given
    int64_t first, count; // of its annotations, in CocoSet.order
} CocoEntry;

typedef struct {
    CocoEntry *items;
    int64_t count, capacity;
} CocoEntries;

typedef struct {
    CocoEntries images;     // by name
    CocoEntries categories; // by id
    bool has_annotations;   // the file has the list, even if it is empty
    Store *annotations;
    uint32_t *order; // their numbers, by image and then as in the file
} CocoSet;

// Whether the text starts with an object whose `images` have file names, beside one of the other lists.
bool coco_recognizes(Extent file, const DataOptions *options);

// Without `wants_objects`, annotations are neither kept nor checked. Call coco_close whatever the result.
bool coco_read(Extent file, const DataOptions *options, bool wants_objects, CocoSet *set, Error *error);
void coco_close(CocoSet *set);

// Adds the objects of one of the set's images.
bool coco_add_objects(const CocoSet *set, const CocoEntry *image, Annotations *annotations, Error *error);
