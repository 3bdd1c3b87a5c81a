#include "runtime/images/sets/image_rows.h"

#include "common/base/file.h"
#include "runtime/data/images/image_column.h"

#include <stdlib.h>

static bool has_objects(const ImageRows *rows) {
    return rows->columns >= IMAGES_WITH_VOC;
}

// Another source that is named for an input has its files.
static bool is_named_elsewhere(const Source *source, const Target *target) {
    const DatasetRequest *request = &source->dataset->request;
    size_t length = strlen(target->name);
    for (int64_t i = 0; i < request->source_count; i++)
        if (strncmp(request->sources[i], target->name, length) == 0 && request->sources[i][length] == '=')
            return source->named != target;
    return false;
}

static bool has_column(const ImageRows *rows, Span name) {
    for (int64_t i = 0; i < rows->count; i++)
        if (span_equal(rows->names[i], name))
            return true;
    return false;
}

// Folders have no names for their columns, so a program with label images gets those that its readers ask for.
static void add_reader_columns(ImageRows *rows, const Source *source) {
    const Dataset *dataset = source->dataset;
    for (int64_t i = 0; count_label_images(dataset) > 0 && i < dataset->request.input_count; i++) {
        const Target *target = &dataset->targets[i];
        if (!input_is_image(&dataset->request, i) || !source_offers(source, target) ||
            is_named_elsewhere(source, target) || has_column(rows, span_of(image_column_of(target))))
            continue;
        bool is_found_nearby = input_is_label_image(&dataset->request, i) && !source_names_masks(source);
        if (is_found_nearby && !target->used)
            continue;
        rows->masks[rows->count] = (MaskFinder){source, .target = is_found_nearby ? target : NULL};
        rows->names[rows->count++] = span_of(image_column_of(target));
    }
}

bool image_rows_open(ImageRows *rows, Source *source, ImageColumns columns, Error *error) {
    *rows = (ImageRows){{source, .style.mark = '.'}, columns, .annotations.options = source->options};
    int64_t most = 1 + OBJECT_PART_COUNT + source->dataset->request.input_count;
    if (!(rows->names = allocate(most, sizeof(Span), error)) || !(rows->cells = allocate(most, sizeof(Cell), error)) ||
        !(rows->masks = allocate(most, sizeof(MaskFinder), error)))
        return false;
    rows->names[rows->count++] = span_of("file");
    for (int part = 0; has_objects(rows) && part < OBJECT_PART_COUNT; part++)
        rows->names[rows->count++] = span_of(object_columns[part]);
    if (columns == IMAGES_WITH_CLASSES || columns == IMAGES_WITH_NUMBERS)
        rows->names[rows->count++] = span_of("label");
    rows->fixed_count = rows->count;
    add_reader_columns(rows, source);
    return records_bind(&rows->records, rows->names, rows->count, error);
}

void image_rows_expect_whole_folders(ImageRows *rows) {
    for (int64_t i = 0; i < rows->count; i++)
        rows->masks[i].lists_whole_folders = true;
}

void image_rows_close(ImageRows *rows) {
    records_close(&rows->records);
    objects_free(&rows->annotations.objects);
    for (int64_t i = 0; i < rows->count; i++)
        mask_finder_close(&rows->masks[i]);
    free(rows->names);
    free(rows->cells);
    free(rows->masks);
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

static bool read_objects(ImageRows *rows, const char *path, Error *error) {
    static bool (*const READERS[])(Extent, Annotations *, Error *) = {
        [IMAGES_WITH_VOC] = voc_read, [IMAGES_WITH_ICDAR] = icdar_read, [IMAGES_WITH_YOLO] = yolo_read};
    Annotations *annotations = &rows->annotations;
    if (rows->columns == IMAGES_WITH_COCO)
        return coco_add_objects(rows->coco, rows->coco_image, annotations, error);
    if (rows->columns == IMAGES_WITH_YOLO && !file_exists(path)) {
        rows->unlabelled++;
        return true;
    }
    Store *file = store_open(path, &annotations->options->files, error);
    bool ok =
        file && (READERS[rows->columns](store_extent(file), annotations, error) || FAIL_WITHIN(error, "%s: ", path));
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
    bool ok = read_objects(rows, path, error);
    bool size_shows_turn = annotations->has_size && annotations->image.width != header.width;
    source->objects_fit_upright = size_shows_turn || annotations->objects.count == 0;
    return ok;
}

bool image_rows_add(ImageRows *rows, const char *path, const char *detail, Error *error) {
    Cell *cells = rows->cells;
    cells[0] = cell_of(CELL_PATH, span_of(path));
    for (int64_t i = rows->fixed_count; i < rows->count; i++) {
        const char *file = path;
        if (rows->masks[i].target && !mask_finder_find(&rows->masks[i], path, &file, error))
            return false;
        cells[i] = cell_of(CELL_PATH, span_of(file));
    }
    if (has_objects(rows)) {
        if (!read_annotations(rows, path, detail, error))
            return false;
        for (int part = 0; part < OBJECT_PART_COUNT; part++)
            cells[1 + part] = objects_cell(&rows->annotations.objects, part);
    } else if (rows->columns != IMAGES_ALONE) {
        cells[1] = cell_of(rows->columns == IMAGES_WITH_CLASSES ? CELL_CLASS : CELL_STRING, span_of(detail));
    }
    Source *source = rows->records.source;
    source->row_name = has_objects(rows) && rows->columns != IMAGES_WITH_COCO ? detail : path;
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
    case ODD_MORE_CORNERS: return "with more numbers than four corners read as the first four, and the rest as text";
    case ODDITY_COUNT: break;
    }
    return "";
}

bool image_rows_finish(ImageRows *rows, Error *error) {
    const Source *source = rows->records.source;
    for (int64_t i = rows->fixed_count; i < rows->count; i++)
        if (!mask_finder_finish(&rows->masks[i], error))
            return false;
    if (rows->unlabelled > 0 && rows->unlabelled == rows->records.rows)
        return FAIL(error, "none of its images has a file of labels, such as labels/x.txt for images/x.jpg");
    if (rows->unlabelled > 0)
        note(source->dataset->request.notes,
             "note: %s: %jd of its %jd images have no file of labels, and so no objects", source->path,
             rows->unlabelled, rows->records.rows);
    for (OddityKind kind = 0; kind < ODDITY_COUNT; kind++) {
        const Occurrences *oddity = &rows->annotations.oddities[kind];
        bool is_likely_wrong = kind == ODD_FRACTIONS || kind == ODD_MORE_CORNERS;
        if (oddity->count > 0)
            note(source->dataset->request.notes, "%s: %s: %jd box%s %s, first at %s",
                 is_likely_wrong ? "warning" : "note", source->path, oddity->count, oddity->count == 1 ? "" : "es",
                 describe_oddity(rows, kind), oddity->first.text);
    }
    return records_finish(&rows->records, error);
}
