#include "driver/memory_chart.h"

#include "common/macros.h"
#include "common/memory/packing.h"
#include "driver/html.h"

#include <string.h>

enum { LEFT = 84, TOP = 12, WIDTH = 1000, HEIGHT = 300, BOTTOM = 40, TICKS = 4, LETTER_WIDTH = 7, LABEL_HEIGHT = 14 };
enum { MOST_LAUNCH_LABELS = 20 };

typedef struct {
    Text *page;
    const Model *model;
    const Schedule *schedule;
    VEC(PackedBlock) blocks;
    VEC(const Buffer *) buffers; // of each block
    Packing packing;
} Chart;

const char *part_class(Part part) {
    static const char *const classes[] = {
        [PART_FORWARD] = "forward", [PART_BACKWARD] = "backward", [PART_UPDATE] = "update"};
    return classes[part];
}

static void pack(Chart *chart) {
    Arena *arena = chart->page->arena;
    FOR_EACH (buffer, chart->schedule->buffers) {
        if (buffer->kind != DLC_BUFFER_TEMPORARY)
            continue;
        int64_t bytes = MIN(dim_at(buffer->bytes, chart->model->batch_size), PACKING_TOO_LARGE);
        vec_push(arena, &chart->blocks, (PackedBlock){.bytes = bytes, .first = buffer->first, .last = buffer->last});
        vec_push(arena, &chart->buffers, buffer);
    }
    ENSURE(pack_blocks(chart->blocks.items, chart->blocks.count, DLC_ALIGNMENT, &chart->packing));
}

// Results outlive the last launch, so there is one column more than there are launches.
static double x_of(const Chart *chart, double launch) {
    return LEFT + WIDTH * launch / (chart->schedule->launches.count + 1);
}

static double y_of(const Chart *chart, double offset) {
    return TOP + HEIGHT * (1 - offset / (double)chart->packing.bytes);
}

static void draw_axes(const Chart *chart) {
    Text *page = chart->page;
    for (int tick = 0; tick <= TICKS; tick++) {
        int64_t offset = chart->packing.bytes / TICKS * tick;
        double y = y_of(chart, (double)offset);
        text_printf(page, "<path class='grid' d='M%d %.1fh%d'/><text x='%d' y='%.1f' text-anchor='end'>%s</text>\n",
                    LEFT, y, WIDTH, LEFT - 8, y + 4, html_bytes(page->arena, offset));
    }
    int count = chart->schedule->launches.count;
    for (int launch = 0; launch < count; launch += CEIL_DIV(count, MOST_LAUNCH_LABELS))
        text_printf(page, "<text x='%.1f' y='%d' text-anchor='middle'>%d</text>\n", x_of(chart, launch + 0.5),
                    TOP + HEIGHT + 16, launch);
    text_printf(page, "<text x='%d' y='%d' text-anchor='middle'>launch</text>\n", LEFT + WIDTH / 2, TOP + HEIGHT + 34);
}

static void draw_block(const Chart *chart, const PackedBlock *block, const Buffer *buffer) {
    Text *page = chart->page;
    Arena *arena = page->arena;
    double x = x_of(chart, (double)block->first), width = x_of(chart, (double)block->last + 1) - x;
    double y = y_of(chart, (double)(block->offset + block->bytes)), height = y_of(chart, (double)block->offset) - y;
    text_printf(page, "<rect class='%s' x='%.2f' y='%.2f' width='%.2f' height='%.2f'>",
                buffer->node ? part_class(buffer->node->origin.part) : "scratch", x, y, width, height);
    const char *label = buffer_name(arena, buffer);
    Location at = buffer->node ? buffer->node->origin.at : (Location){0};
    const char *place = at.file ? arena_format(arena, ", from %s:%d", at.file->path, at.line) : "";
    text_printf(page, "<title>%s%s\n%s, launches %d to %d</title></rect>\n", html_escape(arena, label),
                html_escape(arena, place), html_bytes(arena, block->bytes), buffer->first, buffer->last);
    if (height >= LABEL_HEIGHT && width >= (double)(LETTER_WIDTH * (strlen(label) + 1)))
        text_printf(page, "<text class='label' x='%.1f' y='%.1f'>%s</text>\n", x + 4, y + height / 2 + 4,
                    html_escape(arena, label));
}

void memory_chart(Text *page, const Model *model, const Schedule *schedule) {
    Chart chart = {.page = page, .model = model, .schedule = schedule};
    pack(&chart);
    if (!chart.packing.bytes) {
        text_printf(page, "<p>This entry needs no temporary memory.</p>\n");
        return;
    }
    text_printf(page, "<figure><svg viewBox='0 0 %d %d' role='img' aria-label='Memory over the entry'>\n",
                LEFT + WIDTH + 4, TOP + HEIGHT + BOTTOM);
    draw_axes(&chart);
    for (int i = 0; i < chart.blocks.count; i++)
        draw_block(&chart, &chart.blocks.items[i], chart.buffers.items[i]);
    text_printf(page, "<path class='peak' d='M%.1f %dv%d'/></svg>\n", x_of(&chart, (double)chart.packing.busiest + 0.5),
                TOP, HEIGHT);
    text_printf(page,
                "<figcaption>%d temporaries share <b>%s</b>. The most alive at once is %s, at launch %lld (dashed). "
                "Point at a block for its name.<br><span class='key forward'>forward</span> "
                "<span class='key backward'>backward</span> <span class='key update'>update</span> "
                "<span class='key scratch'>scratch</span></figcaption></figure>\n",
                chart.blocks.count, html_bytes(page->arena, chart.packing.bytes),
                html_bytes(page->arena, chart.packing.live_bytes), (long long)chart.packing.busiest);
}
