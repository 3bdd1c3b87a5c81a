// The masks that go with a source's images: beside them, or in a folder nearby that is named for masks.
#pragma once

#include "runtime/images/sets/partners.h"

// Finds one input's masks. Set the first three members in a zeroed one.
typedef struct {
    const Source *source;
    const Target *target;
    bool lists_whole_folders;    // every image of a folder is asked for, so a mask that is left over has none
    char *image_folder, *folder; // of the latest image, and of its masks
    Names paths;
    Partners partners;
} MaskFinder;

// Gives the path of an image's mask, which lasts until the next call. Images of one folder come together.
bool mask_finder_find(MaskFinder *finder, const char *image, const char **mask, Error *error);

// Call after the last image.
bool mask_finder_finish(MaskFinder *finder, Error *error);
void mask_finder_close(MaskFinder *finder);

int64_t count_label_images(const Dataset *dataset);

// Whether the files that the source names are masks themselves, rather than their images.
bool source_names_masks(const Source *source);

// As listing_read, but if the program has label images, it leaves out the masks and their folders.
bool listing_read_without_masks(const Source *source, const char *folder, Listing *listing, Error *error);
