// Files in a source's folders that become no row, so that a warning can count them and name the first.
#pragma once

#include "runtime/data/loading/loading.h"
#include "runtime/images/sets/listing.h"

typedef struct {
    Occurrences foreign;  // images in other formats
    Occurrences misnamed; // JPEG and PNG images without the ending of one
} LeftOut;

void count_file(Occurrences *files, const char *folder, const char *name);

// Adds those of one folder.
void left_out_add(LeftOut *left_out, const Source *source, const char *folder, const Listing *listing);
void left_out_tell(const LeftOut *left_out, const Source *source);

// Warns of images such as x.jpg and x.png, which annotations cannot tell apart. `outcome` says what becomes of them.
void tell_of_namesakes(const Source *source, const char *folder, const Names *images, const char *outcome);
