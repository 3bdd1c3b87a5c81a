#include "runtime/images/annotations/coco.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/images/annotations/coco_parser.h"

#include <stdlib.h>

// A row of JSON Lines may have such `images` too. A file that breaks off within its object is no row.
bool coco_recognizes(Extent file, const DataOptions *options) {
    Error ignored;
    CocoVisit visit = {.only_probes = true};
    coco_parse(file, &options->files, &visit, &ignored);
    return visit.has_file_names && (coco_has_other_lists(&visit) || !visit.has_ended);
}

static int64_t count_annotations(const CocoSet *set) {
    return store_size(set->annotations) / (int64_t)sizeof(CocoAnnotation);
}

static bool read_annotation(const CocoSet *set, int64_t number, CocoAnnotation *annotation, Error *error) {
    return store_read(set->annotations, number * (int64_t)sizeof *annotation, annotation, sizeof *annotation, error);
}

static bool keep_member(void *context, const CocoMember *member, Error *error) {
    CocoSet *set = context;
    if (member->list == COCO_ANNOTATIONS)
        return (count_annotations(set) < UINT32_MAX || FAIL(error, "there are too many annotations")) &&
               store_append(set->annotations, &member->annotation, sizeof member->annotation, error);
    CocoEntries *entries = member->list == COCO_IMAGES ? &set->images : &set->categories;
    Span name = member->name;
    if (!RESERVE(entries->items, entries->capacity, entries->count + 1, error))
        return false;
    CocoEntry *entry = &entries->items[entries->count++];
    *entry = (CocoEntry){member->id, allocate_text(error, "%.*s", (int)name.length, name.text), member->width,
                         .height = member->height};
    for (char *at = entry->name; member->list == COCO_IMAGES && at && (at = strchr(at, '\\')); at++)
        *at = '/'; // from Windows
    return entry->name != NULL;
}

// ---- Joining the lists by their ids. ----

static int compare_ids(const void *a, const void *b) {
    uint64_t first = ((const CocoEntry *)a)->id, second = ((const CocoEntry *)b)->id;
    return (first > second) - (first < second);
}

static int compare_names(const void *a, const void *b) {
    int order = strcmp(((const CocoEntry *)a)->name, ((const CocoEntry *)b)->name);
    return order ? order : compare_ids(a, b);
}

static CocoEntry *find_entry(const CocoEntries *entries, uint64_t id) {
    return entries->count
               ? bsearch(&(CocoEntry){.id = id}, entries->items, entries->count, sizeof(CocoEntry), compare_ids)
               : NULL;
}

static bool sort_by_id(CocoEntries *entries, const char *list, Error *error) {
    CocoEntry *items = entries->items;
    if (entries->count > 0)
        qsort(items, entries->count, sizeof *items, compare_ids);
    for (int64_t i = 1; i < entries->count; i++)
        if (items[i].id == items[i - 1].id)
            return FAIL(error, "the %s %s and %s have the same id", list,
                        describe_span(span_of(items[i - 1].name)).text, describe_span(span_of(items[i].name)).text);
    return true;
}

static bool refuse_id(int64_t annotation, const char *key, uint64_t id, const char *list, Error *error) {
    error_format(error, "annotations[%jd]: its %s", annotation, key);
    if (id <= INT64_MAX) // rather than a text's hash
        error_append(error, " %ju", id);
    error_append(error, " is not among the %s", list);
    return false;
}

// Counts each image's annotations. If the set has room for their order, it also fills that in.
static bool assign_annotations(CocoSet *set, Error *error) {
    for (int64_t i = 0; i < count_annotations(set); i++) {
        CocoAnnotation annotation;
        if (!read_annotation(set, i, &annotation, error))
            return false;
        CocoEntry *image = find_entry(&set->images, annotation.image);
        if (!image)
            return refuse_id(i, "image_id", annotation.image, "images", error);
        if (!find_entry(&set->categories, annotation.category))
            return refuse_id(i, "category_id", annotation.category, "categories", error);
        if (set->order)
            set->order[image->first + image->count] = (uint32_t)i;
        image->count++;
    }
    return true;
}

static bool group_annotations(CocoSet *set, Error *error) {
    if (!sort_by_id(&set->images, "images", error) || !sort_by_id(&set->categories, "categories", error) ||
        !assign_annotations(set, error))
        return false;
    for (int64_t i = 0, first = 0; i < set->images.count; i++) {
        CocoEntry *image = &set->images.items[i];
        image->first = first;
        first += image->count;
        image->count = 0;
    }
    return (set->order = allocate(count_annotations(set), sizeof *set->order, error)) && assign_annotations(set, error);
}

bool coco_read(Extent file, const DataOptions *options, bool wants_objects, CocoSet *set, Error *error) {
    *set = (CocoSet){.annotations = store_new(&options->files, error)};
    CocoVisit visit = {wants_objects ? BIT(COCO_LIST_COUNT) - 1 : BIT(COCO_IMAGES), keep_member, .context = set};
    if (!set->annotations || !coco_parse(file, &options->files, &visit, error) ||
        (wants_objects && !group_annotations(set, error)))
        return false;
    set->has_annotations = HAS_BIT(visit.found_lists, COCO_ANNOTATIONS);
    if (set->images.count == 0)
        return FAIL(error, "it lists no images");
    qsort(set->images.items, set->images.count, sizeof(CocoEntry), compare_names);
    return true;
}

static void free_entries(CocoEntries *entries) {
    for (int64_t i = 0; i < entries->count; i++)
        free(entries->items[i].name);
    free(entries->items);
}

void coco_close(CocoSet *set) {
    free_entries(&set->images);
    free_entries(&set->categories);
    store_release(set->annotations);
    free(set->order);
}

// ---- One image's objects. ----

static bool place_object(const CocoAnnotation *annotation, int64_t number, Annotations *annotations, Object *object,
                         Error *error) {
    const double *box = annotation->box;
    ImageSize image = annotations->image;
    double edges[] = {box[0], box[1], box[0] + box[2], box[1] + box[3]};
    unsigned oddities = look_like_fractions(box, 4) ? BIT(ODD_FRACTIONS) : 0;
    for (int i = 0; i < COUNT_OF(edges); i++)
        object->box[i] = edges[i] / (double)(i % 2 ? image.height : image.width);
    if (!fit_box(object, image, &oddities, error))
        return FAIL_WITHIN(error, "annotations[%jd]: the bbox [%g, %g, %g, %g] ", number, box[0], box[1], box[2],
                           box[3]);
    FOR_BITS (kind, oddities)
        if (annotations->oddities[kind].count++ == 0)
            snprintf(annotations->oddities[kind].first.text, sizeof(Description), "annotations[%jd]", number);
    return true;
}

bool coco_add_objects(const CocoSet *set, const CocoEntry *image, Annotations *annotations, Error *error) {
    if (!check_stated_size(annotations, image->width, image->height, "size", error))
        return FAIL_WITHIN(error, "the image %s: ", describe_span(span_of(image->name)).text);
    for (int64_t i = 0; i < image->count; i++) {
        int64_t number = set->order[image->first + i];
        CocoAnnotation annotation;
        Object *object = objects_add(&annotations->objects, error);
        if (!object || !read_annotation(set, number, &annotation, error) ||
            !(object->name = allocate_text(error, "%s", find_entry(&set->categories, annotation.category)->name)) ||
            (annotations->image.width > 0 && !place_object(&annotation, number, annotations, object, error)))
            return false;
        object->is_difficult = annotation.is_crowd;
    }
    return true;
}
