// What is in a folder, in an order that depends on nothing but the names' bytes.
#pragma once

#include "common/base/error.h"
#include "common/bytes/span.h"

typedef struct {
    char **items;
    int64_t count, capacity;
} Names;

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

bool names_have(const Names *names, const char *name);

// The number of names that are `stem` and an ending.
int64_t names_count_stem(const Names *names, Span stem);

// Whether the folder `name` in `parent` has images at any depth. One that cannot be read has none.
bool folder_holds_images(const char *parent, const char *name);

// A new string for free(), or NULL.
char *join_path(const char *folder, const char *name, Error *error);

// A file's name without its folder and its ending.
Span path_stem(const char *path);
