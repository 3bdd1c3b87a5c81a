// The files that name a YOLO set's classes: Ultralytics' data.yaml, or a text with a name on each line.
#pragma once

#include "common/bytes/span.h"
#include "common/bytes/store.h"
#include "runtime/data/options/options.h"
#include "runtime/data/storage/names.h"

typedef struct {
    char *path;   // of the file that has the names; NULL if the classes have none
    char **names; // by number. One may be NULL.
    int64_t count, capacity;
    bool has_key_points; // after each box
} YoloClasses;

typedef enum { YOLO_TRAIN, YOLO_VAL, YOLO_TEST, YOLO_SPLIT_COUNT } YoloSplit;

extern const char *const yolo_split_names[YOLO_SPLIT_COUNT];

// Starts as all zeros.
typedef struct {
    YoloClasses classes;
    char *root;                     // its `path`, or NULL
    Names splits[YOLO_SPLIT_COUNT]; // each item is a folder of images, or a list of them
} YoloConfig;

// Their errors lack the file's name. They leave `classes.path` to the caller.
bool yolo_read_yaml(Extent file, const DataOptions *options, YoloConfig *config, Error *error);
bool yolo_read_names(Extent file, const DataOptions *options, YoloConfig *config, Error *error);

void yolo_config_free(YoloConfig *config);
