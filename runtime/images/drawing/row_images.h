// What the writers of a picture for each row share: the outputs that they show, and the images that those are of.
#pragma once

#include "runtime/data/images/image_column.h"
#include "runtime/data/images/image_support.h"

enum { NO_OUTPUT = -1 };

// Of a flag's OUTPUT=FOLDER.
const char *setting_folder(const char *setting);

// The output that a setting names, followed by `suffix`; or NO_OUTPUT.
int64_t find_output(const DlcProgram *program, const char *setting, const char *suffix);

// The same, without a suffix, but it fails if there is none or the program reads no images.
bool require_output(const DlcProgram *program, const char *flag, const char *setting, int64_t *output, Error *error);

// Whether a row has a class for each pixel.
bool is_mask(const DlcTensor *tensor);
Mask mask_of(const DlcTensor *tensor, RowView row);

// Gives the input whose images the pictures are of, and makes the folder for those. It fails if a row has no image
// file, or if any that is being read lies in that folder.
const Target *prepare_pictures(const Dataset *dataset, const char *flag, const char *folder, Error *error);

// Writes a file whole. What has the name is removed first, so that a link is replaced and not followed.
typedef bool PictureWriter(const ImageSupport *support, Extent image, const void *content, FILE *png, Error *error);
bool write_picture(const Dataset *dataset, const EncodedImage *image, const char *path, PictureWriter *write,
                   const void *content, Error *error);
