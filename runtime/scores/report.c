#include "runtime/scores/report.h"

#include <math.h>
#include <string.h>

#include "common/macros.h"
#include "runtime/run/log.h"
#include "runtime/scores/metric_tables.h"

// Details that the library's metrics give for a warning, rather than to be printed.
static const char CLASS_COUNT[] = "predicted_classes", ONLY_CLASS[] = "predicted_class";
static const char EMPTY_RATIOS[] = "empty_ratios"; // how many times 0/0 was taken for 0
static const char ROW_GROUP[] = "row_group";       // the metric takes so many rows in a run as a group

// Takes the values of one element, row or whole metric off `*next`.
static json_t *elements_to_json(const DlcMetric *metric, int64_t axis, const double **next) {
    if (axis == metric->rank) {
        double value = *(*next)++;
        return metric->is_confusion ? json_integer((json_int_t)value) : json_measure(value);
    }
    json_t *list = json_array();
    for (int64_t i = 0; i < metric->dims[axis]; i++)
        json_array_append_new(list, elements_to_json(metric, axis + 1, next));
    return list;
}

// Takes over the value.
static bool add_score(json_t *object, const char *prefix, const char *name, json_t *value) {
    json_t *key = json_sprintf("%s%s", prefix, name);
    bool ok = json_object_set_new(object, json_string_value(key), value) == 0;
    json_decref(key);
    return ok;
}

bool scores_to_json(const DlcProgram *program, const Scores *scores, const char *prefix, json_t *object) {
    bool ok = add_score(object, prefix, "loss", json_measure(scores->loss));
    for (int64_t i = 0; i < program->metric_count; i++) {
        const DlcMetric *metric = &program->metrics[i];
        const double *elements = scores->elements[i];
        if (metric->explains < 0)
            ok &= add_score(object, prefix, metric->name, elements_to_json(metric, 0, &elements));
    }
    return ok;
}

static bool is_shown_detail(const DlcMetric *metric) {
    return metric->explains >= 0 && strcmp(metric->name, CLASS_COUNT) != 0 && strcmp(metric->name, ONLY_CLASS) != 0 &&
           strcmp(metric->name, EMPTY_RATIOS) != 0 && strcmp(metric->name, ROW_GROUP) != 0;
}

static double detail_value(const DlcProgram *program, const Scores *scores, int64_t metric, const char *name) {
    for (int64_t i = 0; i < program->metric_count; i++)
        if (program->metrics[i].explains == metric && strcmp(program->metrics[i].name, name) == 0)
            return scores->metrics[i];
    return NAN;
}

json_t *score_details(const DlcProgram *program, const Scores *scores) {
    json_t *details = NULL;
    for (int64_t i = 0; i < program->metric_count; i++) {
        const DlcMetric *metric = &program->metrics[i];
        if (!is_shown_detail(metric))
            continue;
        const char *owner = program->metrics[metric->explains].name;
        details = details ? details : json_object();
        if (!json_object_get(details, owner))
            json_object_set_new(details, owner, json_object());
        json_object_set_new(json_object_get(details, owner), metric->name, json_measure(scores->metrics[i]));
    }
    return details;
}

static void print_value(FILE *out, double value, const char *why_undefined) {
    if (isnan(value))
        fprintf(out, "undefined (%s)",
                why_undefined ? why_undefined : "it is NaN, as from 0/0; --find-non-finite traces one in the model");
    else
        fputs(describe_score(value).text, out);
}

static void print_details(FILE *out, const DlcProgram *program, const Scores *scores, int64_t metric) {
    int printed = 0;
    for (int64_t i = 0; i < program->metric_count; i++)
        if (program->metrics[i].explains == metric && is_shown_detail(&program->metrics[i]))
            fprintf(out, "%s%s %.15g", printed++ ? ", " : " (", program->metrics[i].name, scores->metrics[i]);
    if (printed)
        fputc(')', out);
}

static void print_if_mean(FILE *out, const char *mixes_rows_at) {
    if (mixes_rows_at)
        fprintf(out, " (a row-weighted mean over batches, since %s mixes rows)", mixes_rows_at);
}

static void print_metric(FILE *out, const DlcProgram *program, const Scores *scores, int64_t metric) {
    if (program->metrics[metric].rank) {
        print_metric_briefly(out, &program->metrics[metric], scores->elements[metric], scores->metrics[metric]);
        return;
    }
    print_value(out, scores->metrics[metric], program->metrics[metric].why_undefined);
    print_details(out, program, scores, metric);
    if (detail_value(program, scores, metric, EMPTY_RATIOS) > 0)
        fputs(" (an undefined 0/0 counts as 0)", out);
    print_if_mean(out, program->metrics[metric].mixes_rows_at);
}

void print_scores(FILE *out, const DlcProgram *program, const Scores *scores, bool on_one_line) {
    int width = on_one_line ? 0 : (int)strlen("loss");
    for (int64_t i = 0; !on_one_line && i < program->metric_count; i++)
        if (program->metrics[i].explains < 0)
            width = MAX(width, (int)strlen(program->metrics[i].name));
    const char *between = on_one_line ? "  " : "\n", *separator = "";
    if (scores->has_loss) {
        fprintf(out, "%-*s ", width, "loss");
        print_value(out, scores->loss, NULL);
        print_if_mean(out, program->loss_mixes_rows_at);
        separator = between;
    }
    for (int64_t i = 0; i < program->metric_count; i++) {
        if (program->metrics[i].explains >= 0)
            continue;
        fprintf(out, "%s%-*s ", separator, width, program->metrics[i].name);
        print_metric(out, program, scores, i);
        separator = between;
    }
    fputc('\n', out);
}

bool scores_have_explanations(const DlcProgram *program, const Scores *scores) {
    for (int64_t i = 0; i < program->metric_count; i++) {
        const DlcMetric *metric = &program->metrics[i];
        bool is_undefined = !isfinite(scores->metrics[i]) || detail_value(program, scores, i, EMPTY_RATIOS) > 0;
        if (is_shown_detail(metric) || metric->mixes_rows_at || metric->is_confusion ||
            (metric->explains < 0 && is_undefined))
            return true;
    }
    return program->loss_mixes_rows_at || (scores->has_loss && !isfinite(scores->loss));
}

void warn_of_one_class(const DlcProgram *program, const Scores *scores) {
    for (int64_t i = 0; scores->rows > 1 && i < program->metric_count; i++) {
        if (detail_value(program, scores, i, CLASS_COUNT) != 1)
            continue;
        double which = detail_value(program, scores, i, ONLY_CLASS);
        fprintf(stderr, "warning: %s: the model predicts one class for every row", program->metrics[i].name);
        if (!isnan(which))
            fprintf(stderr, " (class %.15g)", which);
        fputc('\n', stderr);
        return;
    }
}

bool scores_need_row_groups(const DlcProgram *program) {
    for (int64_t i = 0; i < program->metric_count; i++)
        if (program->metrics[i].explains >= 0 && strcmp(program->metrics[i].name, ROW_GROUP) == 0)
            return true;
    return false;
}
