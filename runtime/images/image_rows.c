#include "runtime/images/image_rows.h"

#include "runtime/data/images/image_column.h"

static bool has_objects(const ImageRows *rows) {
    return rows->columns == IMAGES_WITH_VOC || rows->columns == IMAGES_WITH_ICDAR;
}

bool image_rows_open(ImageRows *rows, Source *source, ImageColumns columns, Error *error) {
    *rows = (ImageRows){{source, .style.mark = '.'}, columns, {.options = source->options}};
    Span names[1 + OBJECT_PART_COUNT] = {span_of("file"), span_of("label")};
    for (int part = 0; has_objects(rows) && part < OBJECT_PART_COUNT; part++)
        names[1 + part] = span_of(object_columns[part]);
    return records_bind(&rows->records, names,
                        has_objects(rows)         ? 1 + OBJECT_PART_COUNT
                        : columns == IMAGES_ALONE ? 1
                                                  : 2,
                        error);
}

void image_rows_close(ImageRows *rows) {
    records_close(&rows->records);
    objects_free(&rows->annotations.objects);
}

static bool reads_pixels(const Source *source) {
    const Dataset *dataset = source->dataset;
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (dataset->targets[i].used && input_is_image(&dataset->request, i) &&
            source_offers(source, &dataset->targets[i]))
            return true;
    return false;
}

static bool read_header(const char *path, const DataOptions *options, ImageHeader *header, Error *error) {
    Store *file = open_image_file(path, options, error);
    bool ok = file && (image_read_header(store_extent(file), header, error) || FAIL_WITHIN(error, "%s: ", path));
    store_release(file);
    return ok;
}

// An unreadable image is left for its input to report, with the others. Its classes still count among the labels.
static bool read_annotations(ImageRows *rows, const char *image, const char *path, Error *error) {
    Source *source = rows->records.source;
    Annotations *annotations = &rows->annotations;
    ImageHeader header = {0};
    bool is_readable = read_header(image, annotations->options, &header, error);
    if (!is_readable && !reads_pixels(source))
        return false;
    objects_clear(&annotations->objects);
    annotations->path = path;
    annotations->image = is_readable ? image_shown_size(&header) : (ImageSize){0};
    annotations->has_size = false;
    Store *file = store_open(path, &annotations->options->files, error);
    bool ok =
        file && ((rows->columns == IMAGES_WITH_VOC ? voc_read : icdar_read)(store_extent(file), annotations, error) ||
                 FAIL_WITHIN(error, "%s: ", path));
    store_release(file);
    bool size_shows_turn = annotations->has_size && annotations->image.width != header.width;
    source->objects_fit_upright = size_shows_turn || annotations->objects.count == 0;
    return ok;
}

bool image_rows_add(ImageRows *rows, const char *path, const char *detail, Error *error) {
    Cell cells[1 + OBJECT_PART_COUNT] = {cell_of(CELL_PATH, span_of(path))};
    if (has_objects(rows)) {
        if (!read_annotations(rows, path, detail, error))
            return false;
        for (int part = 0; part < OBJECT_PART_COUNT; part++)
            cells[1 + part] = objects_cell(&rows->annotations.objects, part);
    } else if (rows->columns != IMAGES_ALONE) {
        cells[1] = cell_of(rows->columns == IMAGES_WITH_CLASSES ? CELL_CLASS : CELL_STRING, span_of(detail));
    }
    Source *source = rows->records.source;
    source->row_name = has_objects(rows) ? detail : path;
    bool ok = records_add(&rows->records, cells, 0, error);
    source->row_name = NULL;
    return ok;
}

static const char *describe_oddity(const ImageRows *rows, OddityKind kind) {
    switch (kind) {
    case ODD_FLAT:
        return rows->columns == IMAGES_WITH_VOC ? "with no area (a min equals its max) kept, one pixel thin"
                                                : "with no area kept";
    case ODD_CUT: return "cut to fit the image";
    case ODD_FROM_ZERO: return "with a min of 0 read as 1, which is VOC's first pixel";
    case ODD_FRACTIONS: return "whose numbers look like fractions of the image read as pixels";
    default: return "with more numbers than four corners read as the first four, and the rest as text";
    }
}

bool image_rows_finish(ImageRows *rows, Error *error) {
    const Source *source = rows->records.source;
    for (OddityKind kind = 0; kind < ODDITY_COUNT; kind++) {
        const Oddity *oddity = &rows->annotations.oddities[kind];
        bool is_likely_wrong = kind == ODD_FRACTIONS || kind == ODD_MORE_CORNERS;
        if (oddity->count > 0)
            note(source->dataset->request.notes, "%s: %s: %jd box%s %s, first at %s",
                 is_likely_wrong ? "warning" : "note", source->path, oddity->count, oddity->count == 1 ? "" : "es",
                 describe_oddity(rows, kind), oddity->first_at.text);
    }
    return records_finish(&rows->records, error);
}
