// A format turns a file into named columns of cells, and gives them to records.h. It knows nothing of what they will
// become. To add one, define `const Format NAME_format` in a file of runtime/data/formats/, and list it in formats.def.
#pragma once

#include "runtime/data/loading/loading.h"

// A file's first bytes.
typedef struct {
    const uint8_t *bytes;
    int64_t count;
} FileHead;

typedef struct {
    const char *endings[4];
    bool (*recognizes)(FileHead head);
    bool (*load)(Source *source, Error *error); // the file's name is put in front of its message
} Format;
