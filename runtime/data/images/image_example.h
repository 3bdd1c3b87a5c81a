// TensorFlow's conventions for a tf.train.Example with an image, as slim, its object detection API, SSD-Tensorflow and
// PixelLink write them. Such a record gains the columns that a folder has: `file`, `label` and those of objects.
#pragma once

#include "runtime/data/images/image_objects.h"

// Zero it, and use it for all the records of one file.
typedef struct ImageExample {
    Objects objects;
    Description file; // for a record that does not name its image
} ImageExample;

// Adds the columns that the row lacks, if it has an image. They are valid until the next call.
bool image_example_complete(ImageExample *example, Records *records, NamedCells *row, Error *error);
void image_example_free(ImageExample *example);
