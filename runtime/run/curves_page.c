#include "runtime/run/curves_page.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/file.h"
#include "common/macros.h"

enum { MAX_MARKED_POINTS = 64, COLOUR_COUNT = 8 };
enum { WIDTH = 560, HEIGHT = 320, LEFT = 64, RIGHT = WIDTH - 28, TOP = 12, BOTTOM = HEIGHT - 44 }; // of a chart

// Round numbers from `first` to `last` times `interval`.
typedef struct {
    double interval, first, last;
} Axis;

// A curve as a chart shows it.
typedef struct {
    const Curve *curve;
    const char *run;  // NULL if the page has only one
    const char *rows; // on which it was measured: "training" or "validation"; or NULL
    int colour;
    bool is_dashed;
} Line;

typedef struct {
    const CurvesPage *page;
    FILE *out;
    double last_step;
    Line *lines; // of the chart in hand
    int line_count;
} Writer;

static const char STYLE[] =
    ":root{color-scheme:light dark}"
    "body{font:15px system-ui,sans-serif;margin:24px}h1{font-size:22px;margin:0}h2{font-size:17px;margin:0 0 4px}"
    "main{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(440px,100%),1fr));gap:28px}"
    "h1,h2,th{overflow-wrap:anywhere}section>svg{width:100%}text{font-size:12px;fill:currentColor}line{stroke:#8884}"
    "polyline,path{fill:none;stroke:currentColor;stroke-width:1.6;stroke-linejoin:round}circle{fill:currentColor}"
    ".dashed{stroke-dasharray:5 3}.dashed circle{fill:none;stroke:currentColor;stroke-dasharray:none}"
    "table{width:100%;font-size:13px}th{text-align:left}td{text-align:right;white-space:nowrap;padding-left:8px}"
    "thead,small{opacity:.65}.c0{color:#2a6fc9}.c1{color:#d9660f}.c2{color:#2b9a4a}.c3{color:#cc3d8f}"
    ".c4{color:#8a5fd6}.c5{color:#1599a8}.c6{color:#a08400}.c7{color:#808080}";

static void write_escaped(FILE *out, const char *text) {
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

// The first of 1, 2, 5 and 10 times a power of ten that is no less than `least`.
static double round_interval(double least) {
    static const double multiples[] = {1, 2, 5};
    double power = pow(10, floor(log10(least)));
    for (size_t i = 0; i < sizeof multiples / sizeof *multiples; i++)
        if (least <= multiples[i] * power)
            return multiples[i] * power;
    return 10 * power;
}

// About five intervals, and none below `finest`.
static Axis axis_over(double low, double high, double finest) {
    Axis axis = {.interval = round_interval(fmax(high / 5 - low / 5, finest))};
    axis.first = floor(low / axis.interval);
    axis.last = fmax(ceil(high / axis.interval), axis.first + 1);
    return axis;
}

static double place_on(Axis axis, double value, double from, double to) {
    return from + (to - from) * (value / axis.interval - axis.first) / (axis.last - axis.first);
}

static void write_grid(FILE *out, Axis steps, Axis values) {
    for (int i = 0; i <= values.last - values.first; i++) {
        double value = (values.first + i) * values.interval, y = place_on(values, value, BOTTOM, TOP);
        fprintf(out, "<line x1='%d' x2='%d' y1='%.1f' y2='%.1f'/><text x='%d' y='%.1f' text-anchor='end'>%g</text>\n",
                LEFT, RIGHT, y, y, LEFT - 6, y + 4, value);
    }
    for (int i = 0; i <= steps.last - steps.first; i++) {
        double step = (steps.first + i) * steps.interval;
        fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%.0f</text>\n", place_on(steps, step, LEFT, RIGHT),
                BOTTOM + 18, step);
    }
    fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>step</text>\n", (LEFT + RIGHT) / 2, HEIGHT - 6);
}

// ---- One chart. ----

static void write_line_name(FILE *out, const Line *line) {
    write_escaped(out, line->run ? line->run : "");
    fprintf(out, "%s%s", line->run && line->rows ? ", " : "", line->rows ? line->rows : "");
}

static void write_line(FILE *out, const Line *line, Axis steps, Axis values) {
    const Point *first = line->curve->points, *end = first + line->curve->count;
    fprintf(out, "<g class='c%d%s'><title>", line->colour, line->is_dashed ? " dashed" : "");
    write_line_name(out, line);
    fputs("</title><polyline points='", out);
    for (const Point *point = first; point < end; point++)
        fprintf(out, "%.1f,%.1f ", place_on(steps, point->step, LEFT, RIGHT),
                place_on(values, point->value, BOTTOM, TOP));
    fputs("'/>\n", out);
    for (const Point *point = first; end - first <= MAX_MARKED_POINTS && point < end; point++)
        fprintf(out, "<circle cx='%.1f' cy='%.1f' r='2.2'><title>step %.0f: %.6g</title></circle>\n",
                place_on(steps, point->step, LEFT, RIGHT), place_on(values, point->value, BOTTOM, TOP), point->step,
                point->value);
    fputs("</g>\n", out);
}

static void write_legend_row(FILE *out, const Line *line) {
    const Curve *curve = line->curve;
    fprintf(out, "<tr><th class='c%d'><svg width='21' height='10'><path d='M0 5H21'%s/></svg> ", line->colour,
            line->is_dashed ? " class='dashed'" : "");
    write_line_name(out, line);
    fprintf(out, "</th><td>%.4g</td><td>%.4g <small>at %.0f</small></td><td>%.4g <small>at %.0f</small></td></tr>\n",
            curve->latest.value, curve->lowest.value, curve->lowest.step, curve->highest.value, curve->highest.step);
}

static Axis axis_of_values(const Writer *writer) {
    double low = INFINITY, high = -INFINITY;
    for (const Line *line = writer->lines; line < writer->lines + writer->line_count; line++) {
        for (int i = 0; i < line->curve->count; i++) {
            low = fmin(low, line->curve->points[i].value);
            high = fmax(high, line->curve->points[i].value);
        }
    }
    if (low == high) { // a level line goes in the middle
        low -= fabs(low) / 2;
        high += fabs(high) / 2;
    }
    double size = fmax(fabs(low), fabs(high));
    return axis_over(low, high, size > 1e-30 ? size * 1e-4 : 1);
}

// Writes the lines that have been chosen, if there are any.
static void write_chart(Writer *writer, const char *heading, const char *heading_end) {
    FILE *out = writer->out;
    if (writer->line_count == 0)
        return;
    fprintf(out, "<section><h2>%s", heading);
    write_escaped(out, heading_end);
    fprintf(out, "</h2>\n<svg viewBox='0 0 %d %d' role='img'>\n", WIDTH, HEIGHT);
    Axis steps = axis_over(0, writer->last_step, 1), values = axis_of_values(writer);
    write_grid(out, steps, values);
    for (int i = 0; i < writer->line_count; i++)
        write_line(out, &writer->lines[i], steps, values);
    fputs("</svg>\n<table><thead><tr><td></td><td>latest</td><td>lowest</td><td>highest</td></tr></thead>\n", out);
    for (int i = 0; i < writer->line_count; i++)
        write_legend_row(out, &writer->lines[i]);
    fputs("</table></section>\n", out);
    writer->line_count = 0;
}

// ---- Which curves share a chart. ----

static const char TRAINING[] = "training", VALIDATION[] = "validation";

// What follows the prefix, or NULL if the key does not start with it.
static const char *after(const char *key, const char *prefix) {
    return has_prefix(key, prefix) ? key + strlen(prefix) : NULL;
}

// Colours tell runs apart, or else training from validation.
static void choose_line(Writer *writer, int run, const char *prefix, const char *name, const char *rows) {
    const Curves *curves = &writer->page->runs[run];
    bool compares = writer->page->run_count > 1;
    for (const Curve *curve = curves->items; curve && curve < curves->items + curves->count; curve++)
        if (after(curve->key, prefix) && strcmp(after(curve->key, prefix), name) == 0)
            writer->lines[writer->line_count++] = (Line){.curve = curve,
                                                         .run = compares ? curves->name : NULL,
                                                         .rows = rows,
                                                         .colour = compares ? run % COLOUR_COUNT : rows == VALIDATION,
                                                         .is_dashed = compares && rows == TRAINING};
}

static void write_score_chart(Writer *writer, const char *name) {
    for (int run = 0; run < writer->page->run_count; run++) {
        choose_line(writer, run, strcmp(name, "loss") == 0 ? "" : "train_", name, TRAINING);
        choose_line(writer, run, "val_", name, VALIDATION);
    }
    write_chart(writer, "", name);
}

// `ending` tells a later optimiser's rate from the first one's: "_2", or "".
static void write_rate_chart(Writer *writer, const char *ending) {
    for (int run = 0; run < writer->page->run_count; run++)
        choose_line(writer, run, "lr", ending, NULL);
    write_chart(writer, *ending ? "learning rate of optimiser " : "learning rate", *ending ? ending + 1 : "");
}

static const char *metric_name(const char *key) {
    const char *name = after(key, "val_") ? after(key, "val_") : after(key, "train_");
    return name && strcmp(name, "loss") != 0 ? name : NULL;
}

static const char *rate_ending(const char *key) {
    return after(key, "lr");
}

// Gives a key's chart, among those of one kind; or NULL if it is of another.
typedef const char *ChartNamer(const char *key);

static bool is_first_of_chart(const CurvesPage *page, const Curve *curve, ChartNamer *name_of) {
    for (const Curves *run = page->runs; run < page->runs + page->run_count; run++)
        for (int i = 0; i < run->count; i++)
            if (name_of(run->items[i].key) && strcmp(name_of(run->items[i].key), name_of(curve->key)) == 0)
                return &run->items[i] == curve;
    return false;
}

static void write_charts(Writer *writer, ChartNamer *name_of, void (*write)(Writer *, const char *name)) {
    const CurvesPage *page = writer->page;
    for (const Curves *run = page->runs; run < page->runs + page->run_count; run++)
        for (int i = 0; i < run->count; i++)
            if (name_of(run->items[i].key) && is_first_of_chart(page, &run->items[i], name_of))
                write(writer, name_of(run->items[i].key));
}

// ---- The page. ----

static void write_page(Writer *writer) {
    const CurvesPage *page = writer->page;
    FILE *out = writer->out;
    bool has_samples = false;
    for (const Curves *run = page->runs; run < page->runs + page->run_count; run++) {
        for (int i = 0; i < run->count; i++) {
            writer->last_step = fmax(writer->last_step, run->items[i].latest.step);
            has_samples |= after(run->items[i].key, "train_") != NULL;
        }
    }
    fprintf(out,
            "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>%s\n"
            "<meta name='viewport' content='width=device-width'><style>%s</style>\n<title>",
            page->is_running ? "<meta http-equiv='refresh' content='10'>" : "", STYLE);
    write_escaped(out, page->title);
    fputs("</title></head>\n<body><h1>", out);
    write_escaped(out, page->title);
    fprintf(out, "</h1>\n<p>%s step %.0f.%s</p>\n<main>\n", page->is_running ? "So far, to" : "To", writer->last_step,
            has_samples ? " Training metrics are those of a sample of the training rows." : "");
    write_score_chart(writer, "loss");
    write_charts(writer, metric_name, write_score_chart);
    write_charts(writer, rate_ending, write_rate_chart);
    fputs("</main></body></html>\n", out);
}

bool curves_page_write(const CurvesPage *page, const char *path, Error *error) {
    AtomicFile file;
    Writer writer = {page, .lines = allocate(page->run_count, 2 * sizeof(Line), error)};
    bool ok = writer.lines && atomic_file_open(&file, path, error);
    if (ok) {
        writer.out = file.stream;
        write_page(&writer);
    }
    free(writer.lines);
    return ok && atomic_file_commit(&file, error);
}
