// Antialiased bilinear resizing with Pillow's arithmetic, of rows that arrive one by one.
#pragma once

#include "runtime/images/codecs/codec.h"

// Along one axis: the stretch from `start` to `end` of `from` pixels becomes `to` pixels.
typedef struct {
    int64_t from, to;
    float start, end;
} ResizeAxis;

// Is given each finished row, top down.
typedef void ResizedRowTaker(void *context, int64_t y, const Pixel *row);

typedef struct Resizer Resizer;

// Gives NULL on failure.
Resizer *resizer_new(ResizeAxis across, ResizeAxis down, ResizedRowTaker *take, void *context, Error *error);
void resizer_free(Resizer *resizer);

// The memory that one takes. It does not hold the whole image.
int64_t resizer_bytes(ResizeAxis across, ResizeAxis down);

// Where to put the next row, before calling resizer_end_row.
Pixel *resizer_next_row(Resizer *resizer);
void resizer_end_row(Resizer *resizer);
