// Images: their paths, their bytes, or Hugging Face's struct of both. Only their places are kept: see image_column.h.
#include "runtime/data/images/image_column.h"
#include "runtime/data/loading/records.h"

static bool add_bytes(const Binding *binding, Span bytes, Error *error) {
    const Records *records = binding->records;
    Store *copy = records->window ? NULL : store_of_bytes(bytes.text, bytes.length, error);
    if (!records->window && !copy)
        return false;
    Extent image = copy ? store_extent(copy) : window_extent_of(records->window, bytes.text, bytes.length);
    bool ok = image_column_add_part(records->source, binding->target, image, records->rows + 1, error);
    store_release(copy);
    return ok;
}

// The member that has the image, or the struct itself if none does.
static const Cell *find_member(const Cell *cell) {
    const Cell *bytes = named_cells_find(cell->fields, "bytes"), *path = named_cells_find(cell->fields, "path");
    if (bytes && !cell_is_missing(bytes))
        return bytes;
    return path ? path : cell;
}

static bool read_image(Binding *binding, const Cell *cells, Error *error) {
    Source *source = binding->records->source;
    const Cell *cell = binding_cell(binding, cells, 0);
    cell = cell->kind == CELL_STRUCT ? find_member(cell) : cell;
    if (!cell_check_present(cell, error))
        return false;
    if (!cell_has_text(cell) || cell->kind == CELL_JSON)
        return FAIL(error, "it is not the path of an image, nor its bytes");
    if (cell->kind == CELL_BYTES)
        return add_bytes(binding, cell->span, error);
    return image_column_add_file(source, binding->target, cell->kind == CELL_PATH ? NULL : source->path,
                                 cell->kind == CELL_BARE ? span_trim(cell->span) : cell->span, error);
}

static bool finish_images(Dataset *dataset, Target *target, UNUSED Error *error) {
    image_column_finish(target, dataset->request.notes);
    return true;
}

// In TensorFlow's records, `file` is only the image's name.
const Reader dlc_image_reader = {"images", .names_own_files = true, .alias = {"file", "image/encoded"},
                                 .read = read_image, .finish = finish_images};

// A mask goes with the first image that the command reads.
static bool finish_label_images(Dataset *dataset, Target *target, Error *error) {
    const DatasetRequest *request = &dataset->request;
    image_column_finish(target, request->notes);
    for (int64_t i = 0; i < request->input_count; i++) {
        const Target *images = &dataset->targets[i];
        if (!images->used || !input_is_image(request, i) || input_is_label_image(request, i))
            continue;
        if (images->reader->center_crop != target->reader->center_crop)
            return FAIL(error, "%s would not lie over %s, since their readers differ in center_crop", target->name,
                        images->name);
        return image_column_compare(target, images, request->notes, error);
    }
    return true;
}

const Reader dlc_label_image_reader = {"label images", .names_own_files = true,
                                       .alias = {"mask", "image/segmentation/class/encoded"}, .read = read_image,
                                       .finish = finish_label_images};
