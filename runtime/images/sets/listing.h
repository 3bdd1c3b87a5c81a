// What is in a folder, in an order that depends on nothing but the names' bytes.
#pragma once

#include "common/bytes/span.h"
#include "runtime/data/storage/names.h"

extern const char *const IMAGE_ENDINGS[]; // as span_is_one_of takes them

// Names that start with a full stop are left out. Links are followed.
typedef struct {
    Names folders;
    Names images;  // by their endings: JPEG and PNG,
    Names foreign; // images in other formats,
    Names others;  // and the remaining files
} Listing;

// Free the listing whatever the result.
bool listing_read(const char *folder, Listing *listing, Error *error);
void listing_free(Listing *listing);

// The number of sorted names that are `stem` and an ending.
int64_t names_count_stem(const Names *names, Span stem);

// Whether the folder `name` in `parent` has images at any depth. One that cannot be read has none.
bool folder_holds_images(const char *parent, const char *name);

// Adds the paths of the images at any depth, each folder's own before those of its folders.
bool list_images_deeply(const char *folder, Names *paths, Error *error);

// Fails for a folder that is nested beyond the limit.
bool check_folder_depth(const char *folder, int depth, Error *error);

// The folder above one, with a slash at its end, for free(); or NULL. It is "" for the current folder.
char *parent_folder(const char *folder, Error *error);

// The folder of a file, which is "." if its path has none.
Span path_folder(const char *path);

// A new string for free(), or NULL.
char *join_path(const char *folder, const char *name, Error *error);

// A file's name without its folder and its ending.
Span path_stem(const char *path);
