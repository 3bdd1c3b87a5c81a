#include "runtime/api/results.h"

#include "runtime/data/labels/label_map.h"

#include <stdlib.h>

Result *result_new(int64_t most_columns, Error *error) {
    Result *result = allocate(1, sizeof *result, error);
    if (result &&
        (result->table.columns = result->columns = pool_take(&result->pool, most_columns, sizeof(dlc_column), error)))
        return result;
    result_free(result);
    return NULL;
}

void result_free(Result *result) {
    if (result)
        pool_free(&result->pool);
    free(result);
}

const char *result_keep_text(Result *result, Span text, Error *error) {
    char *copy = pool_take(&result->pool, text.length + 1, 1, error);
    return copy ? memcpy(copy, text.text, text.length) : NULL;
}

static bool add_score(Result *result, const DlcMetric *metric, const double *elements, Error *error) {
    int64_t count = metric_element_count(metric);
    double *values = pool_take(&result->pool, count, sizeof *values, error);
    if (!values)
        return false;
    dlc_array array = {DLC_TYPE_F64, (int32_t)metric->rank, .values = memcpy(values, elements, count * sizeof *values)};
    memcpy(array.shape, metric->dims, metric->rank * sizeof *array.shape);
    result_add(result, metric->name, array);
    return true;
}

Result *result_of_scores(const DlcProgram *program, const Scores *scores, Error *error) {
    Result *result = result_new(1 + program->metric_count, error);
    bool ok = result && (!scores->has_loss || add_score(result, &(DlcMetric){.name = "loss"}, &scores->loss, error));
    for (int64_t i = 0; ok && i < program->metric_count; i++)
        ok = program->metrics[i].explains >= 0 || add_score(result, &program->metrics[i], scores->elements[i], error);
    if (!ok)
        result_free(result);
    return ok ? result : NULL;
}

static bool add_labels(Result *result, const char *name, const LabelMap *map, Error *error) {
    int64_t count = label_map_count(map);
    const char **names = pool_take(&result->pool, count, sizeof *names, error);
    for (int64_t i = 0; names && i < count; i++)
        if (!(names[i] = result_keep_text(result, label_map_name(map, i), error)))
            return false;
    result_add(result, name, (dlc_array){DLC_TYPE_TEXT, 1, {count}, .values = (const void *)names});
    return names != NULL;
}

// The classes that came with weights from elsewhere belong to the inputs that a head is compared with.
static const LabelMap *labels_of(const DlcProgram *program, const LabelMaps *labels, int64_t input) {
    for (int64_t i = 0; i < program->input_link_count; i++)
        if (program->input_links[i].input == input && program->input_links[i].is_head)
            return label_maps_for_output(labels, program->inputs[input].name);
    return label_maps_find(labels, program->inputs[input].name);
}

Result *result_of_labels(const DlcProgram *program, const LabelMaps *labels, Error *error) {
    Result *result = result_new(program->input_count + 1, error);
    bool ok = result != NULL;
    for (int64_t i = 0; ok && i < program->input_count; i++) {
        const LabelMap *map = labels_of(program, labels, i);
        ok = !map || add_labels(result, program->inputs[i].name, map, error);
    }
    const LabelMap *classes = label_maps_for_output(labels, ANY_OUTPUT);
    if (ok && classes && result->table.count == 0)
        ok = add_labels(result, ANY_OUTPUT, classes, error);
    if (!ok)
        result_free(result);
    return ok ? result : NULL;
}
