// An entry: one graph that the runtime can run, and what it is for.
//
// The front end makes the main entry of each task. Passes derive further entries from those, and list the ways in which
// they make up a training step. The runtime is given both lists, and knows no entry by name.
#pragma once

#include "ir/graph.h"

typedef struct {
    const char *name;        // for dumps; no two are alike
    const char *description; // see DlcEntry
    DlcTask task;
    unsigned traits; // a mask of DlcEntryTrait
    Graph *graph;
    struct Schedule *schedule; // once it is lowered for a target
} Entry;

// The names of the entries that take a training step together, in the order in which they run.
typedef VEC(const char *) Way;

typedef struct {
    VEC(Entry) list; // the main entries by task, and then the rest. Adding one moves them.
    VEC(Way) ways;   // the main entry alone comes first
    DlcMemoryLimit memory_limit;
} Entries;

// The task's main entry, or the one of that name. NULL if there is none.
Entry *entries_main(const Entries *entries, DlcTask task);
Entry *entries_find(const Entries *entries, const char *name);

// The graph of the task's main entry, or NULL.
Graph *entries_graph(const Entries *entries, DlcTask task);

// Replaces that graph, or adds the main entry. Does nothing with NULL.
void entries_set_graph(Entries *entries, DlcTask task, Graph *graph);

void entries_add(Entries *entries, Entry entry);

// Adds a way made of the named entries, less those that are NULL or do not exist.
void entries_add_way(Arena *arena, Entries *entries, const char *const *names, int count);

// Whether any entry's graph reads this DlcControl.
bool entries_read_control(const Entries *entries, DlcControl control);

// The traits of all its entries.
unsigned way_traits(const Entries *entries, const Way *way);

// A copy without the ways that have any of these traits, and without the entries that only those use.
Entries entries_without(Arena *arena, const Entries *entries, unsigned traits);
