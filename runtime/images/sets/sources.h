// The sources that are made of image files.
#pragma once

#include "runtime/data/loading/loading.h"
#include "runtime/images/annotations/yolo_config.h"
#include "runtime/images/sets/listing.h"

// ---- sources.c: any folder, one image, or a text that may list images. ----

bool image_folder_load(Source *source, Error *error);
bool image_file_load(Source *source, Error *error);
bool image_text_load(Source *source, bool *is_of_images, Error *error);

// ---- flat_folder.c: one folder of images, and the annotations nearby if they are wanted. ----

bool flat_folder_load(Source *source, const char *folder, const Listing *listing, Error *error);

// ---- paired_folders.c ----

// The input of images or masks that has rows for which this source has the partners; or NULL.
const Target *find_waiting_partner(const Source *source);
bool paired_folder_load(Source *source, const Target *waiting, Error *error);

// ---- coco_layout.c ----

bool coco_file_load(Source *source, Error *error);

// Gives in `json`, for free(), the COCO file of a folder of images, if it has one.
bool coco_find_file(const Source *source, const char *folder, char **json, Error *error);
bool coco_folder_load(Source *source, const char *json, const char *folder, int64_t image_count, Error *error);

// ---- yolo_layout.c ----

bool is_yaml_name(const char *name);
bool is_class_list_name(const char *name);

// Looks for the classes' names in a folder and above it, and says what it finds.
bool yolo_find_classes(const Source *source, const char *labels, YoloConfig *config, Error *error);

bool yolo_yaml_load(Source *source, const char *path, Extent file, Error *error);
bool yolo_list_load(Source *source, Error *error);

// ---- class_folders.c ----

// Where labels are needed: fails or warns if the source's folders seem to lie a level above its classes.
bool class_folders_check(const Source *source, const Names *folders, Error *error);

// ---- voc_layout.c: JPEGImages/x.jpg, Annotations/x.xml, and lists of such names in ImageSets/. ----

bool voc_folder_load(Source *source, const Listing *listing, Error *error);

// For a list such as VOC/ImageSets/Main/train.txt, gives "VOC/" for free(). Otherwise NULL.
char *voc_find_root(const char *list);
bool voc_list_load(Source *source, const char *root, Error *error);

// ---- icdar_layout.c: gt_x.txt for x.jpg, beside it or in a folder nearby. ----

// Gives in `found`, for free(), the folder with the ground truth of these images; or NULL if there is none.
bool icdar_find_truth(const char *folder, const Listing *listing, char **found, Error *error);

// The name of an image's ground truth, for free(); or NULL.
char *icdar_truth_name(const char *image, Error *error);
bool is_icdar_truth_name(const char *name);

// The stem of the image that such a name is for.
Span icdar_image_stem(const char *truth_name);
