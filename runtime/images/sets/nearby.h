// Finds the folder that holds the annotations or the masks of a folder of images. From the nearest on, that may be:
//
//   the folder itself               x.jpg         x.xml
//   one within it                   x.jpg         labels/x.txt
//   one beside it                   images/x.jpg  masks/x.png
//   its twin in a tree beside it    images/train  labels/train
//   one within one beside it        images        annotations/trimaps
//
// The training and the test set may have files of the same names, so a folder named for another split never counts.
#pragma once

#include "runtime/images/sets/listing.h"

typedef struct {
    const char *path;
    const char *name;      // the part of its path that the images' lacks; "" for their own folder
    bool is_doubtful_twin; // the part that it replaces is not the last named like "images", so it may be another set's
} NearbyFolder;

// How well a folder suits, from 0 for not at all.
typedef int FolderRater(const NearbyFolder *folder, void *context);

// Gives in `found`, for free(), the best of the nearest that suit; or NULL. It fails if two are equally good.
bool find_nearby(const char *images, FolderRater *rate, void *context, char **found, Error *error);

// A mask of the splits that a name speaks of: training, test and validation.
int splits_named(const char *name);

bool names_images(const char *name);

// An absolute path for free(), without "." or ".." and with no slash at its end. Links are kept where that is
// possible, since a set is often put together from links to its folders. NULL on failure.
char *absolute_path(const char *path, Error *error);
