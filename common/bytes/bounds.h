// The limits on data files. Each is far above real files, and docs/reference/data.md states them.
#pragma once

enum {
    DATA_MAX_RECORD_BYTES = 64 << 20,  // a line of a table, a JSON object or a TFRecord record
    DATA_MAX_COLUMNS = 1 << 20,        // also the keys of an object, features of an example and members of an archive
    DATA_MAX_HEADER_BYTES = 1 << 20,   // of an NPY file
    DATA_MAX_FOOTER_BYTES = 256 << 20, // of a Parquet file
    DATA_MAX_NESTING = 64,
    DATA_MAX_TITLE_LINES = 100, // above a table's header
    DATA_MAX_LABELS = 1 << 20,
    DATA_MAX_TEXT_BYTES = 4096,        // of a label or an id
    DATA_MAX_LEARNED_BYTES = 15 << 20, // what readers store with the weights, in a header of at most 16 MiB

    DATA_MAX_IMAGE_SIDE = 65500, // which is libjpeg's
    DATA_MAX_IMAGE_PIXELS = 1 << 28,
    DATA_MAX_JPEG_SCANS = 500,
    DATA_MAX_OBJECTS = 1 << 20, // on one image
    DATA_MAX_FOLDER_DEPTH = 16, // within a class's folder

    // Compressed data may grow to the allowance plus the ratio times its own size. Deflate's own limit is 1032.
    DATA_EXPANSION_ALLOWANCE = 128 << 20,
    DATA_EXPANSION_RATIO = 500,
};
