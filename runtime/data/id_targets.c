#include "runtime/data/id_targets.h"

#include "runtime/data/loading/reader.h"

static int64_t count_parts(const char *list) {
    int64_t commas = 0;
    for (const char *at = list; (at = strchr(at, ',')); at++)
        commas++;
    return commas ? commas + 1 : 0;
}

int64_t id_targets_count(const DataOptions *options) {
    int64_t count = options->split.column != NULL;
    for (int i = 0; i < options->ids.count; i++)
        count += 1 + count_parts(options->ids.items[i]);
    return count;
}

static bool add_target(Dataset *dataset, Span name, Error *error) {
    for (int64_t i = dataset->request.input_count; name.length && i < dataset->target_count; i++)
        if (span_is(name, dataset->targets[i].name))
            return FAIL_USAGE(error, "--id names %s twice", describe_span(name).text);
    char *copy = allocate_text(error, "%.*s", (int)name.length, name.text);
    if (copy)
        dataset->targets[dataset->target_count++] = (Target){.name = copy, .used = true, .plain_reader = &id_reader};
    return copy != NULL;
}

bool id_targets_add(Dataset *dataset, Error *error) {
    const DataRepeats *ids = &dataset->request.options->ids;
    for (int i = 0; i < ids->count; i++) {
        Span list = span_of(ids->items[i]);
        if (!add_target(dataset, list, error))
            return false;
        for (Span name; count_parts(ids->items[i]) && span_next_item(&list, ',', &name);)
            if (!add_target(dataset, span_trim(name), error))
                return false;
    }
    const char *split_column = dataset->request.options->split.column;
    return !split_column || add_target(dataset, span_of(split_column), error);
}

void id_targets_settle(Dataset *dataset) {
    Target *whole = dataset->targets + dataset->request.input_count;
    for (int i = 0; i < dataset->request.options->ids.count; i++) {
        int64_t parts = count_parts(whole->name);
        whole->used = whole->supplied || parts == 0;
        for (int64_t part = 1; part <= parts; part++)
            whole[part].used = !whole->used;
        whole += 1 + parts;
    }
}
