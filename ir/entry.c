#include "ir/entry.h"

#include "common/macros.h"

#include <string.h>

static const Entry main_entries[DLC_TASK_COUNT] = {
    [DLC_TASK_INIT] = {.name = "init"},
    [DLC_TASK_TRAIN] = {.name = "train",
                        .description = "a training step",
                        .traits = DLC_ENTRY_DIFFERENTIATES | DLC_ENTRY_UPDATES},
    [DLC_TASK_EVAL] = {.name = "eval", .description = "a batch of evaluation"},
    [DLC_TASK_VALIDATE] = {.name = "validate", .description = "a batch of validation"},
    [DLC_TASK_PREDICT] = {.name = "predict", .description = "a batch of prediction"},
    [DLC_TASK_GENERATE] = {.name = "generate", .description = "a step of generation"},
    [DLC_TASK_BEGIN_GENERATION] = {.name = "begin generation"},
    [DLC_TASK_METRICS] = {.name = "metrics"},
    [DLC_TASK_RATES] = {.name = "rates"},
};

Entry *entries_find(const Entries *entries, const char *name) {
    FOR_EACH (entry, entries->list)
        if (strcmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

Entry *entries_main(const Entries *entries, DlcTask task) {
    return entries_find(entries, main_entries[task].name);
}

Graph *entries_graph(const Entries *entries, DlcTask task) {
    const Entry *entry = entries_main(entries, task);
    return entry ? entry->graph : NULL;
}

void entries_add(Entries *entries, Entry entry) {
    ENSURE(entries->list.count < DLC_MAX_ENTRIES && !entries_find(entries, entry.name));
    vec_push(entry.graph->arena, &entries->list, entry);
}

static void add_main_entry(Entries *entries, DlcTask task, Graph *graph) {
    Entry entry = main_entries[task];
    entry.task = task;
    entry.graph = graph;
    int place = 0;
    for (DlcTask earlier = 0; earlier < task; earlier++)
        place += entries_main(entries, earlier) != NULL;
    entries_add(entries, entry);
    for (int i = entries->list.count - 1; i > place; i--)
        entries->list.items[i] = entries->list.items[i - 1];
    entries->list.items[place] = entry;
    if (task == DLC_TASK_TRAIN)
        entries_add_way(graph->arena, entries, &entry.name, 1);
}

void entries_set_graph(Entries *entries, DlcTask task, Graph *graph) {
    Entry *entry = entries_main(entries, task);
    if (graph && entry)
        entry->graph = graph;
    else if (graph)
        add_main_entry(entries, task, graph);
}

void entries_add_way(Arena *arena, Entries *entries, const char *const *names, int count) {
    Way way = {0};
    for (int i = 0; i < count; i++)
        if (names[i] && entries_find(entries, names[i]))
            vec_push(arena, &way, names[i]);
    vec_push(arena, &entries->ways, way);
}

unsigned way_traits(const Entries *entries, const Way *way) {
    unsigned traits = 0;
    FOR_EACH (name, *way)
        traits |= entries_find(entries, *name)->traits;
    return traits;
}

static bool is_in_some_way(const Entries *entries, const Entry *entry) {
    FOR_EACH (way, entries->ways)
        FOR_EACH (name, *way)
            if (strcmp(*name, entry->name) == 0)
                return true;
    return false;
}

Entries entries_without(Arena *arena, const Entries *entries, unsigned traits) {
    Entries kept = {.memory_limit = entries->memory_limit};
    FOR_EACH (way, entries->ways)
        if (!(way_traits(entries, way) & traits))
            vec_push(arena, &kept.ways, *way);
    FOR_EACH (entry, entries->list)
        if (entry->task != DLC_TASK_TRAIN || is_in_some_way(&kept, entry))
            vec_push(arena, &kept.list, *entry);
    return kept;
}

bool entries_read_control(const Entries *entries, DlcControl control) {
    FOR_EACH (entry, entries->list)
        FOR_EACH (node, entry->graph->nodes)
            if ((*node)->op == OP_CONTROL && (*node)->attr.index == (int)control)
                return true;
    return false;
}
