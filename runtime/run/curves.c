#include "runtime/run/curves.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/file.h"
#include "common/macros.h"

enum { MAX_POINTS = 512, MAX_MARKED_POINTS = 64 };
enum { WIDTH = 560, HEIGHT = 320, LEFT = 64, RIGHT = WIDTH - 28, TOP = 12, BOTTOM = HEIGHT - 44 }; // of a chart

typedef struct {
    double step, value;
} Point;

typedef struct Curve {
    char *name;
    Point points[MAX_POINTS];
    int count;
    int64_t stride, filled; // how many values a point stands for, and how many the last has so far
    Point latest, lowest, highest;
} Curve;

// Round numbers from `first` to `last` times `interval`.
typedef struct {
    double interval, first, last;
} Axis;

static const char STYLE[] =
    ":root{color-scheme:light dark;--train:#2a6fc9;--val:#d9660f}"
    "body{font:15px system-ui,sans-serif;margin:24px}h1{font-size:22px;margin:0}h2{font-size:17px;margin:0 0 4px}"
    "main{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(440px,100%),1fr));gap:28px}"
    "h1,h2{overflow-wrap:anywhere}section p{margin:2px 0}svg{width:100%}"
    "text{font-size:12px;fill:currentColor}line{stroke:#8884}.train{color:var(--train)}.val{color:var(--val)}"
    "polyline{fill:none;stroke:currentColor;stroke-width:1.6;stroke-linejoin:round}circle{fill:currentColor}";

static Curve *find_curve(const Curves *curves, const char *name) {
    for (int i = 0; i < curves->count; i++)
        if (strcmp(curves->items[i].name, name) == 0)
            return &curves->items[i];
    return NULL;
}

static Curve *new_curve(Curves *curves, const char *name, Point first) {
    Curve *items = realloc(curves->items, (curves->count + 1) * sizeof *items);
    if (!items)
        return NULL;
    curves->items = items;
    items[curves->count] = (Curve){.name = strdup(name), .stride = 1, .filled = 1, .lowest = first, .highest = first};
    return items[curves->count].name ? &items[curves->count++] : NULL;
}

static Point toward(Point from, Point to, double share) {
    return (Point){from.step + share * (to.step - from.step), from.value + share * (to.value - from.value)};
}

static void add_point(Curve *curve, Point point) {
    curve->latest = point;
    curve->lowest = point.value < curve->lowest.value ? point : curve->lowest;
    curve->highest = point.value > curve->highest.value ? point : curve->highest;
    if (curve->filled < curve->stride) {
        curve->points[curve->count - 1] = toward(curve->points[curve->count - 1], point, 1.0 / (double)++curve->filled);
        return;
    }
    if (curve->count == MAX_POINTS) {
        curve->count /= 2;
        curve->stride *= 2;
        for (int i = 0; i < curve->count; i++)
            curve->points[i] = toward(curve->points[2 * i], curve->points[2 * i + 1], 0.5);
    }
    curve->points[curve->count++] = point;
    curve->filled = 1;
}

bool curves_add(Curves *curves, const char *name, int64_t step, double value, Error *error) {
    Point point = {(double)step, value};
    Curve *curve = find_curve(curves, name);
    if (!curve && !(curve = new_curve(curves, name, point)))
        return FAIL(error, "out of memory");
    add_point(curve, point);
    return true;
}

void curves_free(Curves *curves) {
    for (int i = 0; i < curves->count; i++)
        free(curves->items[i].name);
    free(curves->items);
    *curves = (Curves){0};
}

static void write_escaped(FILE *out, const char *text) {
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

// About five intervals of 1, 2 or 5 times a power of ten, and none below `finest`.
static Axis axis_over(double low, double high, double finest) {
    double rough = fmax(high / 5 - low / 5, finest), power = pow(10, floor(log10(rough)));
    Axis axis = {.interval = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10)};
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

static bool is_validation(const Curve *curve) {
    return strcmp(curve->name, "loss") != 0;
}

static void write_curve(FILE *out, const Curve *curve, Axis steps, Axis values) {
    fprintf(out, "<g class='%s'><polyline points='", is_validation(curve) ? "val" : "train");
    for (const Point *point = curve->points; point < curve->points + curve->count; point++)
        fprintf(out, "%.1f,%.1f ", place_on(steps, point->step, LEFT, RIGHT),
                place_on(values, point->value, BOTTOM, TOP));
    fputs("'/>\n", out);
    for (const Point *point = curve->points; curve->count <= MAX_MARKED_POINTS && point < curve->points + curve->count;
         point++)
        fprintf(out, "<circle cx='%.1f' cy='%.1f' r='3'><title>step %.0f: %.6g</title></circle>\n",
                place_on(steps, point->step, LEFT, RIGHT), place_on(values, point->value, BOTTOM, TOP), point->step,
                point->value);
    fputs("</g>\n", out);
}

static void write_summary(FILE *out, const Curve *curve) {
    fprintf(out, "<p><b class='%s'>%s</b> latest %.4g, lowest %.4g at step %.0f, highest %.4g at step %.0f</p>\n",
            is_validation(curve) ? "val" : "train", is_validation(curve) ? "validation" : "training",
            curve->latest.value, curve->lowest.value, curve->lowest.step, curve->highest.value, curve->highest.step);
}

static void write_chart(FILE *out, const char *heading, const Curve *const *curves, int count, double last_step) {
    double low = INFINITY, high = -INFINITY;
    fputs("<section><h2>", out);
    write_escaped(out, heading);
    fputs("</h2>\n", out);
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < curves[i]->count; j++) {
            low = fmin(low, curves[i]->points[j].value);
            high = fmax(high, curves[i]->points[j].value);
        }
    }
    double size = fmax(fabs(low), fabs(high));
    Axis steps = axis_over(0, last_step, 1), values = axis_over(low, high, size > 1e-30 ? size * 1e-4 : 1);
    fprintf(out, "<svg viewBox='0 0 %d %d' role='img'>\n", WIDTH, HEIGHT);
    write_grid(out, steps, values);
    for (int i = 0; i < count; i++)
        write_curve(out, curves[i], steps, values);
    fputs("</svg>\n", out);
    for (int i = 0; i < count; i++)
        write_summary(out, curves[i]);
    fputs("</section>\n", out);
}

// The two losses share a chart, and each metric has its own.
static void write_charts(FILE *out, const Curves *curves, double last_step) {
    const Curve *losses[] = {find_curve(curves, "loss"), find_curve(curves, "val_loss")};
    if (losses[0] || losses[1])
        write_chart(out, "loss", losses + !losses[0], !!losses[0] + !!losses[1], last_step);
    for (const Curve *curve = curves->items; curve && curve < curves->items + curves->count; curve++)
        if (curve != losses[0] && curve != losses[1])
            write_chart(out, curve->name + strlen("val_"), &curve, 1, last_step);
}

bool curves_write(const Curves *curves, const char *path, const char *title, bool is_running, Error *error) {
    AtomicFile file;
    if (!atomic_file_open(&file, path, error))
        return false;
    double last_step = 0;
    for (int i = 0; i < curves->count; i++)
        last_step = fmax(last_step, curves->items[i].latest.step);
    FILE *out = file.stream;
    fprintf(out,
            "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>%s\n"
            "<meta name='viewport' content='width=device-width'><style>%s</style>\n<title>",
            is_running ? "<meta http-equiv='refresh' content='10'>" : "", STYLE);
    write_escaped(out, title);
    fputs("</title></head>\n<body><h1>", out);
    write_escaped(out, title);
    fprintf(out, "</h1>\n<p>%s step %.0f.</p>\n<main>\n", is_running ? "So far, to" : "To", last_step);
    write_charts(out, curves, last_step);
    fputs("</main></body></html>\n", out);
    return atomic_file_commit(&file, error);
}
