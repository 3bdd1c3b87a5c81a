// A set is often laid out as SET/train/cat and SET/test/cat. Given SET, its splits would pass for the classes.
#include "runtime/data/loading/selection.h"
#include "runtime/images/sets/sources.h"

#include <stdlib.h>

typedef struct {
    int64_t classes, splits; // the folders that could hold images, and those of them that are named like a split
    const char *split;       // one of those, for training if there is such
    bool has_split_with_folders;
    const char *group; // the first folder that has several folders and no images
    Listing in_group;
    int64_t groups; // such folders that have a folder's name in common with the first, and the first
} Survey;

static bool has_word(const char *name, const char *const *words) {
    while (*name) {
        const char *end = name;
        while (ascii_is_letter(*end))
            end++;
        if (span_is_one_of(span_between(name, end), words))
            return true;
        name = *end ? end + 1 : end;
    }
    return false;
}

static bool names_training(const char *name) {
    return has_word(name, (const char *const[]){"train", "training", "trainval", "trainset", NULL});
}

static bool names_split(const char *name) {
    return names_training(name) ||
           has_word(name, (const char *const[]){"test", "testing", "testset", "val", "valid", "validation", "dev",
                                                "eval", "evaluation", NULL});
}

static bool share_a_name(const Names *some, const Names *others) {
    for (int64_t i = 0; i < some->count; i++)
        if (names_have(others, some->items[i]))
            return true;
    return false;
}

// Takes over the listing.
static void survey_folder(Survey *survey, const char *name, Listing listing) {
    bool has_only_folders = listing.images.count == 0 && listing.folders.count > 0;
    bool is_class = listing.images.count > 0 || has_only_folders;
    survey->classes += is_class;
    if (is_class && names_split(name)) {
        survey->splits++;
        survey->has_split_with_folders |= has_only_folders;
        if (!survey->split || (names_training(name) && !names_training(survey->split)))
            survey->split = name;
    }
    bool is_group = has_only_folders && listing.folders.count > 1;
    if (is_group && !survey->group) {
        survey->group = name;
        survey->in_group = listing;
        survey->groups = 1;
        return;
    }
    survey->groups += is_group && share_a_name(&listing.folders, &survey->in_group.folders);
    listing_free(&listing);
}

// A class may well be called "train", but hardly half of them something of the kind.
static bool judge(const Source *source, const Survey *survey, const Target *label, Error *error) {
    FILE *notes = source->dataset->request.notes;
    bool are_splits =
        survey->splits > 1 ? 2 * survey->splits >= survey->classes : survey->splits == 1 && survey->classes == 1;
    bool are_groups = survey->groups > 1 || (survey->groups == 1 && survey->classes == 1);
    if (!are_splits && !are_groups)
        return true;
    const char *name = are_splits ? survey->split : survey->group;
    if (label->labels && label_map_number(label->labels, span_of(name)) >= 0) // it is a known class
        return true;
    char *inner = join_path(source->path, name, error);
    if (!inner)
        return false;
    bool is_wrong = are_splits && survey->has_split_with_folders;
    if (is_wrong)
        error_format(error,
                     "its folders are the splits of a set, not classes; pass one of them, such as %s. If they are "
                     "classes, list them with --labels %s=A,B,...",
                     inner, label->name);
    else if (are_splits)
        note(notes, "warning: %s: %s is taken as a class, but is named like a split of a set", source->path, inner);
    else
        note(notes, "warning: %s: %s is taken as one class; if the folders within it are the classes, pass it instead",
             source->path, inner);
    free(inner);
    return !is_wrong;
}

static const Target *find_label(const Source *source) {
    const Dataset *dataset = source->dataset;
    for (const Target *target = dataset->targets; target < dataset->targets + dataset->request.input_count; target++) {
        Span column = span_of(target->wanted_columns ? target->wanted_columns : target->name);
        if (target->used && !target->reader && source_offers(source, target) && names_match(column, span_of("label")))
            return target;
    }
    return NULL;
}

bool class_folders_check(const Source *source, const Names *folders, Error *error) {
    const Target *label = find_label(source);
    Survey survey = {0};
    bool ok = true;
    for (int64_t i = 0; label && ok && i < folders->count; i++) {
        Listing listing = {0};
        char *path = join_path(source->path, folders->items[i], error);
        ok = path && listing_read(path, &listing, error);
        survey_folder(&survey, folders->items[i], listing);
        free(path);
    }
    ok = ok && (!label || judge(source, &survey, label, error));
    listing_free(&survey.in_group);
    return ok;
}
