#include "driver/report.h"

#include "common/macros.h"
#include "driver/html.h"
#include "driver/memory_chart.h"
#include "ir/repeat.h"
#include "support/embedded.h"

#include <string.h>

extern const EmbeddedFile report_files[]; // the style sheet

// The launches of one kernel for one source line. An unrolled loop has many.
typedef struct {
    const Launch *first;
    int first_number, count;
    double flops, bytes;
} Group;

typedef VEC(Group) Groups;

typedef struct {
    const SourceFile *file;
    int64_t line;
} LineKey;

typedef struct {
    Text *page;
    Arena *arena;
    const Model *model;
    const Schedule *schedule;
    Map groups_by_line; // from a LineKey to Groups
    double flops;       // of the whole entry
} Section;

static double value_at(const Model *model, Poly poly) {
    return (double)poly_at(poly, model->batch_size);
}

// A launch stands beside the line of its matrix product, or else beside that of the last value that it computes.
static Origin launch_origin(const Launch *launch) {
    Origin origin = {0};
    FOR_EACH (node, launch->nodes) {
        if ((*node)->origin.at.file)
            origin = (*node)->origin;
        if (origin.at.file && launch->kernel->kind == KERNEL_CONTRACTION)
            break;
    }
    return origin;
}

static Group *find_group(Section *section, const Launch *launch) {
    Origin origin = launch_origin(launch);
    LineKey key = {origin.at.file, origin.at.file ? origin.at.line : 0};
    void **slot = map_slot(section->arena, &section->groups_by_line, &key, sizeof key);
    Groups *groups = *slot = *slot ? *slot : NEW(section->arena, Groups);
    FOR_EACH (group, *groups)
        if (group->first->kernel == launch->kernel && launch_origin(group->first).part == origin.part)
            return group;
    vec_push(section->arena, groups,
             (Group){.first = launch, .first_number = (int)(launch - section->schedule->launches.items)});
    return &groups->items[groups->count - 1];
}

static void write_group(const Section *section, const Group *group) {
    Text *page = section->page;
    Arena *arena = section->arena;
    const Launch *launch = group->first;
    text_printf(page, "<details class='%s'><summary><i>%d</i> %s%s <small>%s (%.0f%%), %s</small></summary>",
                part_class(launch_origin(launch).part), group->first_number,
                html_escape(arena, launch_name(arena, launch)),
                group->count > 1 ? arena_format(arena, " &times;%d", group->count) : "",
                html_flops(arena, group->flops), section->flops > 0 ? 100 * group->flops / section->flops : 0,
                html_bytes(arena, (int64_t)MIN(group->bytes, 0x1p62)));
    if (launch->why_apart)
        text_printf(page, "<p>Not fused with what it reads: %s.</p>", html_escape(arena, launch->why_apart));
    Text code = {.arena = arena};
    launch_print(&code, section->schedule, launch);
    kernel_print(&code, launch->kernel);
    text_printf(page, "<pre>%s</pre></details>", html_escape(arena, text_string(&code)));
}

static void write_row(const Section *section, LineKey key, const char *source) {
    Text *page = section->page;
    text_printf(page, "<tr><td class='number'>%s<td class='source'>%s<td>",
                key.file ? arena_format(section->arena, "%d", (int)key.line) : "", html_escape(section->arena, source));
    const Groups *groups = map_get(&section->groups_by_line, &key, sizeof key);
    for (int i = 0; groups && i < groups->count; i++)
        write_group(section, &groups->items[i]);
    text_printf(page, "\n");
}

static void write_file(const Section *section, const SourceFile *file) {
    text_printf(section->page, "<tr><th><th>%s<th>first launch, operations, arithmetic, bytes moved\n",
                html_escape(section->arena, file->path));
    const char *start = file->text;
    for (int line = 1; *start; line++) {
        int length = (int)strcspn(start, "\n");
        write_row(section, (LineKey){file, line},
                  arena_format(section->arena, "%.*s", (int)strcspn(start, "\r\n"), start));
        start += length + (start[length] == '\n');
    }
}

static void write_entry(Text *page, const Model *model, const Entry *entry) {
    const Schedule *schedule = entry->schedule;
    Section section = {.page = page, .arena = page->arena, .model = model, .schedule = schedule};
    FOR_EACH (launch, schedule->launches) {
        Group *group = find_group(&section, launch);
        double repeats = launch_repeats(launch, model->batch_size),
               flops = repeats * value_at(model, launch_flops(launch));
        group->count++;
        group->flops += flops;
        group->bytes += repeats * value_at(model, launch_bytes(schedule, launch));
        section.flops += flops;
    }
    char *anchor = arena_format(page->arena, "%s", entry->name);
    for (char *space = strchr(anchor, ' '); space; space = strchr(space, ' '))
        *space = '_';
    text_printf(page, "<details class='phase' id='%s'%s><summary><h2>%s</h2> %d launches, %s</summary>\n", anchor,
                entry->task == DLC_TASK_TRAIN ? " open" : "", entry->name, schedule->launches.count,
                html_flops(page->arena, section.flops));
    memory_chart(page, model, schedule);
    text_printf(page, "<table>\n");
    FOR_EACH (file, model->files)
        write_file(&section, *file);
    if (map_get(&section.groups_by_line, &(LineKey){0}, sizeof(LineKey)))
        write_row(&section, (LineKey){0}, "(no source line)");
    text_printf(page, "</table></details>\n");
}

static int64_t state_bytes(const Model *model, bool of_optimizer) {
    int64_t bytes = 0;
    FOR_EACH (state, model->states)
        if (state->role != DLC_STATE_ACCUMULATOR && (state->owner >= 0) == of_optimizer)
            bytes += dim_at(shape_elements(&state->tensor.shape), 1) * type_bytes(state->tensor.type);
    return bytes;
}

void report_page(Text *page, const Compilation *compilation, const char *cpu) {
    static const DlcTask order[] = {
        DLC_TASK_TRAIN,    DLC_TASK_EVAL,    DLC_TASK_VALIDATE, DLC_TASK_PREDICT, DLC_TASK_BEGIN_GENERATION,
        DLC_TASK_GENERATE, DLC_TASK_METRICS, DLC_TASK_INIT};
    const Model *model = compilation->model;
    Arena *arena = page->arena;
    const char *name = html_escape(arena, model->files.items[0]->path);
    text_printf(page,
                "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
                "<meta name='viewport' content='width=device-width'>\n<title>%s</title>\n<style>\n%s</style>\n",
                name, report_files[0].start);
    text_printf(
        page,
        "<h1>%s</h1>\n<p>dlc %s made %d distinct kernels for %s. The weights take %s, and the optimiser's state "
        "%s. Figures are for a batch of %lld rows.</p>\n",
        name, DLC_VERSION, compilation->kernels.count, html_escape(arena, cpu),
        html_bytes(arena, state_bytes(model, false)), html_bytes(arena, state_bytes(model, true)),
        (long long)model->batch_size);
    for (int i = 0; i < COUNT_OF(order); i++)
        if (entries_main(&compilation->entries, order[i]))
            write_entry(page, model, entries_main(&compilation->entries, order[i]));
    text_printf(page, "</html>\n");
}
