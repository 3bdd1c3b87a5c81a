#include "runtime/data/held_out.h"

#include "common/macros.h"
#include "runtime/data/held_out_keys.h"

#include <stdlib.h>
#include <xxhash.h>

enum { ROWS_AT_ONCE = 1024, DIGIT_BITS = 16, DIGITS = 1 << DIGIT_BITS };

typedef struct {
    int64_t rows, wanted; // both count down while the rows are drawn
} Stratum;

typedef struct {
    Dataset *dataset;
    Store *keys;
    int64_t wanted, taken;

    Stratum *strata; // by class

    // For groups and times, whose highest keys are taken.
    uint64_t threshold;
    int low_bits;    // those of the threshold that are not yet known
    int64_t *counts; // by the next digit, of the keys that start as the threshold does
} Chooser;

static int64_t share_of(const SplitOptions *split, int64_t rows) {
    return (int64_t)CEIL_DIV((__int128)rows * split->parts, SPLIT_PARTS);
}

// ---- Passes over the keys ----

typedef bool KeyVisitor(Chooser *chooser, int64_t row, uint64_t key);

// With `marks`, the visitor's answers say which rows are held out.
static bool visit_keys(Chooser *chooser, KeyVisitor *visit, Column *marks, Error *error) {
    uint64_t keys[ROWS_AT_ONCE];
    bool answers[ROWS_AT_ONCE];
    for (int64_t first = 0, rows = chooser->dataset->rows; first < rows; first += ROWS_AT_ONCE) {
        int64_t count = MIN(ROWS_AT_ONCE, rows - first);
        if (!store_read(chooser->keys, first * (int64_t)sizeof *keys, keys, count * (int64_t)sizeof *keys, error))
            return false;
        for (int64_t i = 0; i < count; i++)
            chooser->taken += answers[i] = visit(chooser, first + i, keys[i]);
        if (marks && !column_append(marks, answers, count, error))
            return false;
    }
    return true;
}

// ---- The same share of each class ----

static bool count_in_class(Chooser *chooser, UNUSED int64_t row, uint64_t key) {
    chooser->strata[key].rows++;
    return false;
}

// Takes a row with the chance that leaves every choice of the wanted number equally likely.
static bool draw_from_class(Chooser *chooser, int64_t row, uint64_t key) {
    Stratum *stratum = &chooser->strata[key];
    bool is_drawn = (int64_t)(XXH64(&row, sizeof row, 0) % (uint64_t)stratum->rows--) < stratum->wanted;
    stratum->wanted -= is_drawn;
    return is_drawn;
}

// What rounding takes from one class is made up in the next. Each class keeps a row for training.
static bool choose_by_class(Chooser *chooser, int64_t classes, Error *error) {
    const SplitOptions *split = &chooser->dataset->request.options->split;
    if (!(chooser->strata = allocate(classes, sizeof(Stratum), error)) ||
        !visit_keys(chooser, count_in_class, NULL, error))
        return false;
    int64_t rows = 0, wanted = 0;
    for (Stratum *stratum = chooser->strata; stratum < chooser->strata + classes; stratum++) {
        rows += stratum->rows;
        int64_t most = MIN(share_of(split, stratum->rows), MAX(stratum->rows - 1, 0));
        stratum->wanted = MIN(share_of(split, rows) - wanted, most);
        wanted += stratum->wanted;
    }
    return visit_keys(chooser, draw_from_class, &chooser->dataset->held_out, error);
}

// ---- The highest keys ----

static bool count_digit(Chooser *chooser, UNUSED int64_t row, uint64_t key) {
    uint64_t rest = (key ^ chooser->threshold) >> (chooser->low_bits - DIGIT_BITS);
    if (rest < DIGITS)
        chooser->counts[rest]++;
    return false;
}

static bool reaches_threshold(Chooser *chooser, UNUSED int64_t row, uint64_t key) {
    return key >= chooser->threshold;
}

// Finds the last wanted key a digit at a time. Rows with that key stay together, on the side that comes nearer.
static bool choose_highest(Chooser *chooser, Error *error) {
    int64_t above = 0, equal = 0;
    if (!(chooser->counts = allocate(DIGITS, sizeof *chooser->counts, error)))
        return false;
    for (chooser->low_bits = 64; chooser->low_bits > 0; chooser->low_bits -= DIGIT_BITS) {
        memset(chooser->counts, 0, DIGITS * sizeof *chooser->counts);
        if (!visit_keys(chooser, count_digit, NULL, error))
            return false;
        uint64_t digit = DIGITS - 1;
        for (; above + chooser->counts[digit] < chooser->wanted; digit--)
            above += chooser->counts[digit];
        equal = chooser->counts[digit];
        chooser->threshold |= digit << (chooser->low_bits - DIGIT_BITS);
    }
    bool is_nearer_without = chooser->wanted - above < above + equal - chooser->wanted;
    if (above > 0 && (is_nearer_without || above + equal == chooser->dataset->rows))
        chooser->threshold++;
    return visit_keys(chooser, reaches_threshold, &chooser->dataset->held_out, error);
}

// ---- The choice ----

// The input with text labels that the model is trained to predict, or else the first with such labels; or NULL.
static const Target *find_label(const Dataset *dataset) {
    const DatasetRequest *request = &dataset->request;
    for (const DlcInputLink *link = request->links; link && link < request->links + request->link_count; link++)
        if (link->is_head && dataset->targets[link->input].used && dataset->targets[link->input].labels)
            return &dataset->targets[link->input];
    for (const Target *target = dataset->targets; target < dataset->targets + request->input_count; target++)
        if (target->used && target->labels)
            return target;
    return NULL;
}

static bool report_choice(const Chooser *chooser, const Target *target, Error *error) {
    static const char *const manners[] = {
        [SPLIT_BY_CLASS] = "stratified by", [SPLIT_BY_GROUP] = "in whole groups of", [SPLIT_BY_TIME] = "the last by"};
    const Dataset *dataset = chooser->dataset;
    SplitRule rule = dataset->request.options->split.rule;
    const char *manner = target ? manners[rule] : "at", *name = target ? target->name : "random";
    if (chooser->taken == dataset->rows)
        return FAIL(error, "--val would leave no row to train on: it takes all %jd, %s %s", dataset->rows, manner,
                    name);
    if (chooser->taken == 0)
        return FAIL(error, "--val finds no row to hold out of %jd, %s %s, since each class keeps one for training",
                    dataset->rows, manner, name);
    note(dataset->request.notes, "note: %jd of %jd rows are held out for validation, %s %s", chooser->taken,
         dataset->rows, manner, name);
    return true;
}

bool held_out_choose(Dataset *dataset, Error *error) {
    static const DlcTensor flag = {.type = DLC_BOOL};
    const DataOptions *options = dataset->request.options;
    if (!options->split.parts)
        return true;
    const Target *target = options->split.column ? &dataset->targets[dataset->target_count - 1] : find_label(dataset);
    Chooser chooser = {dataset, store_new(&options->files, error), .wanted = share_of(&options->split, dataset->rows)};
    int64_t classes = 0;
    dataset->held_out = column_new(&flag, options);
    bool ok = chooser.keys && held_out_keys(dataset, target, chooser.keys, &classes, error) &&
              (options->split.rule == SPLIT_BY_CLASS ? choose_by_class(&chooser, classes, error)
                                                     : choose_highest(&chooser, error)) &&
              report_choice(&chooser, target, error);
    store_release(chooser.keys);
    free(chooser.strata);
    free(chooser.counts);
    return ok;
}

bool held_out_remove(Dataset *dataset, Error *error) {
    static const DlcTensor row_number = {.type = DLC_I64};
    bool is_held_out[ROWS_AT_ONCE];
    if (dataset->held_out.rows == 0)
        return true;
    dataset->own_rows = column_new(&row_number, dataset->request.options);
    dataset->held_out_rows = column_new(&row_number, dataset->request.options);
    for (int64_t first = 0; first < dataset->rows; first += ROWS_AT_ONCE) {
        int64_t count = MIN(ROWS_AT_ONCE, dataset->rows - first);
        if (!column_read(&dataset->held_out, first, count, is_held_out, error))
            return false;
        dataset->split_hash = XXH64(is_held_out, count, dataset->split_hash);
        for (int64_t row = first; row < first + count; row++)
            if (!column_append(is_held_out[row - first] ? &dataset->held_out_rows : &dataset->own_rows, &row, 1, error))
                return false;
    }
    dataset->rows = dataset->own_rows.rows;
    return true;
}
