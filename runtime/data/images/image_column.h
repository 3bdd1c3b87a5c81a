// The encoded images of an input. They stay in their files; what is kept of each is its place, in a scratch store.
#pragma once

#include "runtime/data/loading/loading.h"
#include "runtime/data/options/options.h"

#include <limits.h>

// Checks an image, and adds a row to the target, even if it is unreadable: see unreadable_images.h. A relative path
// starts from the folder of `table`, if given.
bool image_column_add_file(Source *source, Target *target, const char *table, Span path, Error *error);

// The same for bytes within the source's own file.
bool image_column_add_part(Source *source, Target *target, Extent part, int64_t source_row, Error *error);

// After the last source: tells the user what to know of the target's images.
void image_column_finish(const Target *target, FILE *notes);

// Warns of masks whose proportions or orientation show that they do not lie over their images.
bool image_column_compare(const Target *masks, const Target *images, FILE *notes, Error *error);

typedef struct {
    Extent bytes;        // its store is NULL if the row holds finished pixels, not an image
    char path[PATH_MAX]; // of the image, or of the file that has it
    int64_t source_row;  // in the second case, counted from 1; otherwise 0
    Store *opened;
} EncodedImage;

// Several threads may call these at once. Close the image whatever the result.
bool encoded_image_open(const Target *target, int64_t row, EncodedImage *image, Error *error);
void encoded_image_close(EncodedImage *image);

typedef struct {
    char text[PATH_MAX + 32];
} ImageName;

ImageName encoded_image_name(const EncodedImage *image);

// Puts the image's name before an error's message, and gives false.
bool encoded_image_blame(const EncodedImage *image, Error *error);

// Opens a regular file, since an image is read more than once. Gives NULL on failure.
Store *open_image_file(const char *path, const DataOptions *options, Error *error);
