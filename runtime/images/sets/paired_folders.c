// Images and masks that come as two sources, as in `--data photo=images --data region=masks`. The later folder's files
// are put in the order of the rows that the earlier source gave.
#include "runtime/data/images/image_column.h"
#include "runtime/images/sets/image_rows.h"
#include "runtime/images/sets/sources.h"

#include <stdlib.h>

// The input that the source would fill with its own files.
static const Target *find_own_target(const Source *source) {
    const Dataset *dataset = source->dataset;
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (input_is_image(&dataset->request, i) && source_offers(source, &dataset->targets[i]) &&
            dataset->targets[i].used && input_is_label_image(&dataset->request, i) == source_names_masks(source))
            return &dataset->targets[i];
    return NULL;
}

const Target *find_waiting_partner(const Source *source) {
    const Dataset *dataset = source->dataset;
    const Target *own = find_own_target(source);
    for (int64_t i = 0; own && i < dataset->request.input_count; i++) {
        const Target *other = &dataset->targets[i];
        if (other->images.places && other->column.rows > own->column.rows &&
            input_is_label_image(&dataset->request, i) != source_names_masks(source))
            return other;
    }
    return NULL;
}

static bool add_partner(ImageRows *rows, Partners *partners, const Target *waiting, int64_t row, Error *error) {
    const Source *source = rows->records.source;
    EncodedImage earlier;
    Partner *partner = NULL;
    bool ok = encoded_image_open(waiting, row, &earlier, error);
    if (ok && (!earlier.bytes.store || earlier.source_row))
        ok = FAIL(error, "row %jd of %s is not a readable image file, so it has no name to pair by", row + 1,
                  waiting->name);
    ok = ok && partners_take(partners, earlier.path, image_column_of(find_own_target(source)), &partner, error);
    if (ok && !partner)
        ok = FAIL(error, "it has no %s for %s", source_names_masks(source) ? "mask" : "image", earlier.path);
    encoded_image_close(&earlier);
    return ok && image_rows_add(rows, partner->path, NULL, error);
}

bool paired_folder_load(Source *source, const Target *waiting, Error *error) {
    Names paths = {0};
    Partners partners = {0};
    ImageRows rows = {0};
    const char *spare = NULL;
    bool ok = list_images_deeply(source->path, &paths, error) &&
              partners_open(&partners, source->dataset, &paths, error) &&
              image_rows_open(&rows, source, IMAGES_ALONE, error);
    partners.takes_once = true;
    for (int64_t row = find_own_target(source)->column.rows; ok && row < waiting->column.rows; row++)
        ok = add_partner(&rows, &partners, waiting, row, error);
    ok = ok && image_rows_finish(&rows, error) &&
         (partners_count_spare(&partners, &spare) == 0 ||
          FAIL(error, "%s has no %s in the source before", spare, source_names_masks(source) ? "image" : "mask"));
    image_rows_close(&rows);
    partners_close(&partners);
    names_free(&paths);
    return ok;
}
