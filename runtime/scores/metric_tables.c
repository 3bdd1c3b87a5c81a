#include "runtime/scores/metric_tables.h"

#include <math.h>
#include <utf8proc.h>

#include "common/macros.h"
#include "runtime/data/labels/label_map.h"

enum { MOST_IN_A_LINE = 8, MOST_COLUMNS = 40, SCORE_WIDTH = 10 };

typedef struct {
    FILE *out;
    const DlcMetric *metric;
    const double *elements;
    const LabelMap *labels; // or NULL
    int name_width;
} Table;

Description describe_score(double value) {
    Description shown = {"undefined"};
    bool is_count = value == floor(value) && fabs(value) < 1e15;
    if (!isnan(value))
        snprintf(shown.text, sizeof shown.text, is_count ? "%.0f" : "%.6g", value);
    return shown;
}

void print_metric_briefly(FILE *out, const DlcMetric *metric, const double *elements, double mean) {
    if (metric->rank == 1 && metric->dims[0] <= MOST_IN_A_LINE) {
        for (int64_t i = 0; i < metric->dims[0]; i++)
            fprintf(out, "%s%s", i ? ", " : "[", describe_score(elements[i]).text);
        fputc(']', out);
    } else if (metric->is_confusion) {
        fprintf(out, "%jd by %jd counts", metric->dims[0], metric->dims[1]);
    } else {
        fprintf(out, "%s (the mean of %jd values)", describe_score(mean).text, metric_element_count(metric));
    }
}

// A class's label, made safe for a terminal, or else its number.
static Description name_at(const Table *table, int64_t index) {
    Description name;
    bool has_label = table->labels && index < label_map_count(table->labels);
    Span label = has_label ? label_map_name(table->labels, index) : (Span){0};
    if (!label.length) {
        snprintf(name.text, sizeof name.text, "%jd", index);
        return name;
    }
    Description quoted = describe_span(label);
    bool only_gains_quotes = strlen(quoted.text) == (size_t)label.length + strlen("''");
    if (!only_gains_quotes)
        return quoted;
    snprintf(name.text, sizeof name.text, "%.*s", (int)label.length, quoted.text + 1);
    return name;
}

// The columns that UTF-8 text takes on a terminal.
static int width_of(const char *text) {
    int width = 0;
    int32_t code;
    for (int64_t bytes; (bytes = utf8proc_iterate((const uint8_t *)text, -1, &code)) > 0 && code; text += bytes)
        width += utf8proc_charwidth(code);
    return width;
}

static void put_cell(const Table *table, const char *text, int width) {
    fprintf(table->out, "  %*s%s", width - MIN(width_of(text), width), "", text);
}

static void start_row(const Table *table, const char *name) {
    fprintf(table->out, "\n  %s%*s", name, table->name_width - width_of(name), "");
}

static void print_vector(const Table *table) {
    for (int64_t i = 0; i < table->metric->dims[0]; i++) {
        start_row(table, name_at(table, i).text);
        put_cell(table, describe_score(table->elements[i]).text, 0);
    }
}

static void print_matrix(const Table *table) {
    int64_t rows = table->metric->dims[0], columns = table->metric->dims[1];
    int widths[MOST_COLUMNS];
    if (columns > MOST_COLUMNS) {
        fprintf(table->out, "\n  (too wide to show; --json has it)");
        return;
    }
    start_row(table, "");
    for (int64_t column = 0; column < columns; column++) {
        widths[column] = width_of(name_at(table, column).text);
        for (int64_t row = 0; row < rows; row++)
            widths[column] =
                MAX(widths[column], width_of(describe_score(table->elements[row * columns + column]).text));
        put_cell(table, name_at(table, column).text, widths[column]);
    }
    for (int64_t row = 0; row < rows; row++) {
        start_row(table, name_at(table, row).text);
        for (int64_t column = 0; column < columns; column++)
            put_cell(table, describe_score(table->elements[row * columns + column]).text, widths[column]);
    }
}

static void put_ratio(const Table *table, double part, double whole) {
    if (whole > 0)
        fprintf(table->out, "  %*.4f", SCORE_WIDTH, part / whole);
    else
        put_cell(table, "undefined", SCORE_WIDTH);
}

static void print_class_scores(const Table *table) {
    static const char *const headings[] = {"precision", "recall", "f1", "support"};
    int64_t classes = table->metric->dims[0];
    start_row(table, "");
    for (int i = 0; i < COUNT_OF(headings); i++)
        put_cell(table, headings[i], SCORE_WIDTH);
    for (int64_t which = 0; which < classes; which++) {
        double hits = table->elements[which * classes + which], actual = 0, called = 0;
        for (int64_t other = 0; other < classes; other++) {
            actual += table->elements[which * classes + other];
            called += table->elements[other * classes + which];
        }
        start_row(table, name_at(table, which).text);
        put_ratio(table, hits, called);
        put_ratio(table, hits, actual);
        put_ratio(table, 2 * hits, actual + called);
        put_cell(table, describe_score(actual).text, SCORE_WIDTH);
    }
}

static void print_table(Table *table) {
    const DlcMetric *metric = table->metric;
    for (int64_t i = 0; i < metric->dims[0]; i++)
        table->name_width = MAX(table->name_width, width_of(name_at(table, i).text));
    fprintf(table->out, "\n%s%s:", metric->name,
            metric->is_confusion ? " (a row for each label, a column for each prediction)" : "");
    if (metric->rank == 1)
        print_vector(table);
    else
        print_matrix(table);
    fputc('\n', table->out);
    if (metric->is_confusion) {
        print_class_scores(table);
        fputc('\n', table->out);
    }
}

void print_metric_tables(FILE *out, const DlcProgram *program, const Scores *scores, const LabelMaps *labels) {
    for (int64_t i = 0; i < program->metric_count; i++) {
        const DlcMetric *metric = &program->metrics[i];
        const LabelMap *map =
            metric->label_input < 0 ? NULL : label_maps_find(labels, program->inputs[metric->label_input].name);
        if (metric->rank > 1 || (metric->rank == 1 && (map || metric->dims[0] > MOST_IN_A_LINE)))
            print_table(&(Table){.out = out, .metric = metric, .elements = scores->elements[i], .labels = map});
    }
}
