#include "runtime/run/curves.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Of the numbers in a list, or NaN.
static double mean_of(const json_t *list) {
    double sum = 0, count = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        sum += json_number_value(json_array_get(list, i));
        count += json_is_number(json_array_get(list, i));
    }
    return sum / count;
}

bool find_charted_value(const char *key, const json_t *value, double *number) {
    *number = json_is_number(value) ? json_number_value(value) : mean_of(value);
    return isfinite(*number) && fnmatch("@(loss|lr|lr_*|train_*|val_*)", key, FNM_EXTMATCH) == 0;
}

static Curve *find_curve(const Curves *curves, const char *key) {
    for (int i = 0; i < curves->count; i++)
        if (strcmp(curves->items[i].key, key) == 0)
            return &curves->items[i];
    return NULL;
}

static Curve *new_curve(Curves *curves, const char *key, Point first) {
    Curve *items = realloc(curves->items, (curves->count + 1) * sizeof *items);
    if (!items)
        return NULL;
    curves->items = items;
    items[curves->count] = (Curve){.key = strdup(key), .stride = 1, .filled = 1, .lowest = first, .highest = first};
    return items[curves->count].key ? &items[curves->count++] : NULL;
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
    if (curve->count == MAX_CURVE_POINTS) {
        curve->count /= 2;
        curve->stride *= 2;
        for (int i = 0; i < curve->count; i++)
            curve->points[i] = toward(curve->points[2 * i], curve->points[2 * i + 1], 0.5);
    }
    curve->points[curve->count++] = point;
    curve->filled = 1;
}

bool curves_add_line(Curves *curves, json_t *line, Error *error) {
    double step = json_number_value(json_object_get(line, "step"));
    const char *key;
    const json_t *value;
    json_object_foreach(line, key, value) {
        Point point = {.step = step};
        if (!find_charted_value(key, value, &point.value))
            continue;
        Curve *curve = find_curve(curves, key);
        if (!curve && !(curve = new_curve(curves, key, point)))
            return FAIL_OUT_OF_MEMORY(error);
        add_point(curve, point);
    }
    return true;
}

void curves_free(Curves *curves) {
    for (int i = 0; i < curves->count; i++)
        free(curves->items[i].key);
    free(curves->items);
    *curves = (Curves){0};
}
