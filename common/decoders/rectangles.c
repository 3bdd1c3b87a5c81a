// The smallest rectangle around a set of pixels has a side along an edge of their convex hull, so each edge is tried.
// Points are the corners of pixels, and so whole numbers.
#include "common/decoders/decoders.h"
#include "common/macros.h"

#include <string.h>

typedef struct {
    int32_t x, y;
} Point;

// Where a shape begins and ends on one of the lines between rows of pixels. `right` is 0 if it does not touch the line.
typedef struct {
    int32_t left, right;
} Reach;

// In the frame of a direction d: the points p have `along` in d . p and `across` in d x p.
typedef struct {
    Point direction;
    int64_t along[2], across[2];
} Rectangle;

// A reach for each id and line, and a hull with at most two points on a line.
int64_t rectangles_scratch_bytes(const Decoder *decoder) {
    int64_t lines = decoder->height + 1;
    return decoder->count * lines * (int64_t)sizeof(Reach) + 2 * lines * (int64_t)sizeof(Point);
}

static void find_reaches(const Decoder *decoder, const int32_t *ids, Reach *reaches) {
    int64_t lines = decoder->height + 1;
    memset(reaches, 0, (size_t)(decoder->count * lines) * sizeof *reaches);
    for (int32_t y = 0; y < decoder->height; y++)
        for (int32_t x = 0; x < decoder->width; x++) {
            int64_t id = ids[y * decoder->width + x];
            for (int32_t line = y; line <= y + 1 && id >= 1 && id <= decoder->count; line++) {
                Reach *reach = &reaches[(id - 1) * lines + line];
                *reach = (Reach){reach->right ? MIN(reach->left, x) : x, MAX(reach->right, x + 1)};
            }
        }
}

static Point from_to(Point a, Point b) {
    return (Point){b.x - a.x, b.y - a.y};
}

static int64_t dot(Point a, Point b) {
    return (int64_t)a.x * b.x + (int64_t)a.y * b.y;
}

static int64_t cross(Point a, Point b) {
    return (int64_t)a.x * b.y - (int64_t)a.y * b.x;
}

// Adds a point to the chain that begins at `first`, and drops those before it at which the chain does not turn right.
static int extend_chain(Point *hull, int first, int count, Point next) {
    while (count >= first + 2 && cross(from_to(hull[count - 2], hull[count - 1]), from_to(hull[count - 1], next)) <= 0)
        count--;
    hull[count] = next;
    return count + 1;
}

// Down the right side and up the left. Gives the number of points.
static int find_hull(const Reach *reaches, int32_t lines, Point *hull) {
    int count = 0;
    for (int32_t y = 0; y < lines; y++)
        if (reaches[y].right)
            count = extend_chain(hull, 0, count, (Point){reaches[y].right, y});
    int left_side = count;
    for (int32_t y = lines - 1; y >= 0; y--)
        if (reaches[y].right)
            count = extend_chain(hull, left_side, count, (Point){reaches[y].left, y});
    return count;
}

// Of the edge's four quarter turns, takes the one that points most nearly to the right.
static Rectangle rectangle_along(Point edge, const Point *hull, int count) {
    while (edge.x <= edge.y || edge.x < -edge.y)
        edge = (Point){-edge.y, edge.x};
    Rectangle r = {edge, {INT64_MAX, INT64_MIN}, {INT64_MAX, INT64_MIN}};
    for (int i = 0; i < count; i++) {
        int64_t along = dot(edge, hull[i]), across = cross(edge, hull[i]);
        r = (Rectangle){edge,
                        {MIN(r.along[0], along), MAX(r.along[1], along)},
                        {MIN(r.across[0], across), MAX(r.across[1], across)}};
    }
    return r;
}

static double area_of(Rectangle r) {
    return (double)(r.along[1] - r.along[0]) * (double)(r.across[1] - r.across[0]) /
           (double)dot(r.direction, r.direction);
}

static void write_corners(Rectangle r, float *corners) {
    double x = r.direction.x, y = r.direction.y, scale = (double)dot(r.direction, r.direction);
    for (int corner = 0; corner < 4; corner++) {
        double along = (double)r.along[corner == 1 || corner == 2], across = (double)r.across[corner >= 2];
        *corners++ = (float)((along * x - across * y) / scale);
        *corners++ = (float)((along * y + across * x) / scale);
    }
}

// Among equal areas, the upright rectangle wins.
static Rectangle smallest_rectangle(const Point *hull, int count) {
    Rectangle best = rectangle_along((Point){1, 0}, hull, count);
    for (int i = 0; i < count; i++) {
        Rectangle other = rectangle_along(from_to(hull[i], hull[(i + 1) % count]), hull, count);
        if (area_of(other) < area_of(best))
            best = other;
    }
    return best;
}

void enclose_in_rectangles(const Decoder *decoder, const int32_t *ids, float *corners, void *scratch) {
    int32_t lines = (int32_t)decoder->height + 1;
    Reach *reaches = scratch;
    Point *hull = (Point *)(reaches + decoder->count * lines);
    find_reaches(decoder, ids, reaches);
    memset(corners, 0, (size_t)decoder->count * 8 * sizeof *corners);
    for (int64_t id = 0; id < decoder->count; id++) {
        int count = find_hull(reaches + id * lines, lines, hull);
        if (count)
            write_corners(smallest_rectangle(hull, count), corners + 8 * id);
    }
}
