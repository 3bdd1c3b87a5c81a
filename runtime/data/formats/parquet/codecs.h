// The compression of pages.
#pragma once

#include "common/base/error.h"
#include "common/bytes/span.h"

// What is kept between pages. Starts as all zeros.
typedef struct {
    struct ZSTD_DCtx_s *zstd;
} Codecs;

// Fails, with advice, for a codec that cannot be undone here.
bool codec_check(int64_t codec, Error *error);

// `packed` must expand to exactly `size` bytes. Both it and `target` lie in a Buffer.
bool codec_expand(Codecs *codecs, int64_t codec, Span packed, char *target, int64_t size, Error *error);

void codecs_free(Codecs *codecs);
