// The sources that are made of image files.
#pragma once

#include "runtime/data/loading/loading.h"
#include "runtime/images/listing.h"

// ---- sources.c: any folder, or one image. ----

bool image_folder_load(Source *source, Error *error);
bool image_file_load(Source *source, Error *error);

// ---- class_folders.c ----

// Where labels are needed: fails or warns if the source's folders seem to lie a level above its classes.
bool class_folders_check(const Source *source, const Names *folders, Error *error);

// ---- voc_layout.c: JPEGImages/x.jpg, Annotations/x.xml, and lists of such names in ImageSets/. ----

bool voc_folder_load(Source *source, const Listing *listing, Error *error);
bool voc_list_load(Source *source, const char *root, Error *error);

// ---- icdar_layout.c: gt_x.txt for x.jpg, beside it or in a folder nearby. ----

// Gives in `found`, for free(), the folder with the ground truth of these images; or NULL if there is none.
bool icdar_find_truth(const char *folder, const Listing *listing, char **found, Error *error);

// The name of an image's ground truth, for free(); or NULL.
char *icdar_truth_name(const char *image, Error *error);
bool is_icdar_truth_name(const char *name);

// The stem of the image that such a name is for.
Span icdar_image_stem(const char *truth_name);
