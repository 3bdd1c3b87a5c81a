// The threads that decode a batch's images. The thread that asks is one of them.
#pragma once

#include "runtime/data/loading/loading.h"

// What each is planned to take. It covers a baseline JPEG or a plain PNG image up to about 8,000 pixels wide.
enum { IMAGE_THREAD_PLANNED_BYTES = 2 << 20 };

typedef struct ImageThreads ImageThreads;

// `count` decode while they are hurried, and `unhurried_count` otherwise. Gives NULL on failure.
ImageThreads *image_threads_open(const DatasetRequest *request, int count, int unhurried_count, Error *error);
void image_threads_close(ImageThreads *threads);

// Says whether the step is waiting for them, so that its cores are free. Any thread may call it.
void image_threads_hurry(ImageThreads *threads, bool is_hurried);

// Fills in those of the target's rows that are encoded images. Of several faults, it reports the first. It warns of
// each kind of doubt at the first image that raises it.
bool image_threads_run(ImageThreads *threads, const Target *target, const int64_t *rows, int64_t count, uint8_t *pixels,
                       Error *error);

// The same without a word to the user. Gives the number of rows before the first fault, or `count`.
int64_t image_threads_try(ImageThreads *threads, const Target *target, const int64_t *rows, int64_t count,
                          uint8_t *pixels, Error *error);
