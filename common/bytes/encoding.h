// Bytes to text, for every text file that the runtime or the compiler reads.
#pragma once

#include "common/bytes/span.h"
#include "common/bytes/store.h"

// The cure for a file that is not UTF-8, where no flag names its encoding.
#define SAVE_AS_UTF8 "save the file as UTF-8, as `iconv -f windows-1252 -t utf-8` does"

// Changes the extent to the same text in UTF-8, without a byte-order mark. The caller then releases its store.
// Text that is taken for UTF-8 is not checked: that is left to the reader, which knows what of it matters.
bool text_to_utf8(Extent *text, const FileOptions *options, Error *error);

// For lists of words, in which a stray CR may be part of a word: whether most of these lines end with a CR alone.
bool lines_end_with_cr(Span text);
