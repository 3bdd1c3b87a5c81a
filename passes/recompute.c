#include "passes/recompute.h"

#include "common/macros.h"
#include "common/memory/packing.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/recompute/choice.h"

#include <inttypes.h>
#include <math.h>

// The runtime adds data buffers and scratch, whose sizes depend on the machine. This much is left for them.
enum { INPUT_COPIES = 4, LEAST_SPARE_BYTES = 10 << 20, SPARE_SHARE = 32, MOST_SPARE_BYTES = 64 << 20 };

// ---- Making the copies ----

typedef struct {
    const CutChoice *choices;
    Graph *graph;
    Node **first, **second; // by id: each value as the forward pass has it, and as the backward pass does
    VEC(const Node *) stack;
} Copier;

static bool is_redone(const Copier *copier, const Node *node) {
    return copier->choices[node->id] == CUT_REDONE;
}

// `old` once more, on its operands' second values. A view needs no version, since its operand tells it apart.
static Node *clone_again(Copier *copier, const Node *old) {
    Node again = *old;
    again.attr.version = op_class(old->op) != CLASS_VIEW;
    again.origin.part = PART_BACKWARD;
    return graph_carry(copier->graph, &again, copier->second, NULL, NULL);
}

static void redo(Copier *copier, const Node *wanted) {
    vec_push(copier->graph->arena, &copier->stack, wanted);
    while (copier->stack.count) {
        int depth = copier->stack.count;
        const Node *node = copier->stack.items[depth - 1];
        for (int i = node->operand_count - 1; i >= 0 && !copier->second[node->id]; i--)
            if (!copier->second[node->operands[i]->id])
                vec_push(copier->graph->arena, &copier->stack, node->operands[i]);
        if (copier->stack.count > depth)
            continue;
        if (!copier->second[node->id])
            copier->second[node->id] = clone_again(copier, node);
        copier->stack.count--;
    }
}

// A maximum's gradient looks for the elements that equal it. A sum that is done again may differ in its last bit, so
// if the elements are recomputed, the maximum is taken afresh from them.
static Node *compare_afresh(Graph *graph, const Node *old, Node *const *operands, void *context) {
    Copier *copier = context;
    if (old->op != OP_EQ || old->operands[1]->op != OP_BROADCAST)
        return NULL;
    const Node *extreme = old->operands[1]->operands[0];
    if ((extreme->op != OP_MAX && extreme->op != OP_MIN) || !is_redone(copier, view_base(extreme->operands[0])))
        return NULL;
    redo(copier, extreme->operands[0]);
    return graph_binary(graph, OP_EQ, operands[0], clone_again(copier, extreme));
}

// Each copy is made just before its first use.
static Graph *with_copies(Arena *arena, const Graph *old, const CutChoice *choices) {
    Copier copier = {choices,
                     graph_create(arena),
                     NEW_ARRAY(arena, Node *, old->nodes.count),
                     NEW_ARRAY(arena, Node *, old->nodes.count),
                     {0}};
    copier.graph->simplifier = old->simplifier;
    int forward_count = graph_forward_count(old);
    for (int id = 0; id < old->nodes.count; id++) {
        const Node *node = old->nodes.items[id];
        if (id < forward_count) {
            copier.first[id] = graph_carry(copier.graph, node, copier.first, NULL, NULL);
        } else {
            for (int i = 0; i < node->operand_count; i++)
                redo(&copier, node->operands[i]);
            copier.first[id] = graph_carry(copier.graph, node, copier.second, compare_afresh, &copier);
        }
        copier.second[id] = is_redone(&copier, node) ? NULL : copier.first[id];
    }
    FOR_EACH (result, old->results)
        graph_add_result(copier.graph, result->role, result->index, copier.first[result->node->id]);
    graph_prune(copier.graph);
    return copier.graph;
}

// ---- Weighing them ----

typedef struct {
    int rung;
    int64_t bytes;
    double flops;
} Outcome;

static int64_t add_bytes(int64_t a, int64_t b) {
    return MIN(a + MIN(b, PACKING_TOO_LARGE), PACKING_TOO_LARGE);
}

// What the schedule takes on the device that does the work.
static int64_t planned_bytes(const Compilation *compilation, const Schedule *schedule) {
    int64_t fixed = 0, count = 0, rows = compilation->model->batch_size;
    PackedBlock *blocks = NEW_ARRAY(schedule->arena, PackedBlock, schedule->buffers.count);
    FOR_EACH (buffer, schedule->buffers) {
        int64_t bytes = add_bytes(0, dim_at(buffer->bytes, rows));
        if (compilation->target.gpu && buffer->place != PLACE_GPU)
            continue;
        if (buffer->kind == DLC_BUFFER_TEMPORARY)
            blocks[count++] = (PackedBlock){bytes, buffer->first, buffer->last, 0};
        else
            fixed = add_bytes(fixed, bytes * (buffer->kind == DLC_BUFFER_INPUT ? INPUT_COPIES : 1));
    }
    Packing packing;
    ENSURE(pack_blocks(blocks, count, DLC_ALIGNMENT, &packing));
    int64_t bytes = add_bytes(fixed, packing.bytes);
    return add_bytes(bytes, MIN(LEAST_SPARE_BYTES + bytes / SPARE_SHARE, MOST_SPARE_BYTES));
}

static Outcome try_rung(const Compilation *compilation, const Ladder *ladder, int rung) {
    Arena *arena = arena_create();
    Entry entry = *entries_main(&compilation->entries, DLC_TASK_TRAIN);
    entry.graph = with_copies(arena, entry.graph, ladder_choices(ladder, rung));
    const Schedule *schedule = pipeline_try(compilation, &entry);
    Outcome outcome = {rung, planned_bytes(compilation, schedule), 0};
    FOR_EACH (launch, schedule->launches)
        outcome.flops += (double)poly_at(launch_flops(launch), compilation->model->batch_size);
    arena_destroy(arena);
    return outcome;
}

// The lowest rung that fits, or else the one that comes nearest. Memory falls with the rungs, but not strictly.
static Outcome climb(const Compilation *compilation, const Ladder *ladder, Outcome plain) {
    enum { COARSE_STEPS = 5 };
    int64_t limit = compilation->options.memory_limit;
    Outcome best = plain;
    int too_low = 0;
    for (int step = 1; step <= COARSE_STEPS && best.bytes > limit; step++) {
        too_low = ladder_height(ladder) * (step - 1) / COARSE_STEPS;
        Outcome outcome = try_rung(compilation, ladder, ladder_height(ladder) * step / COARSE_STEPS);
        best = outcome.bytes < best.bytes ? outcome : best;
    }
    while (best.bytes <= limit && best.rung - too_low > 1) {
        Outcome outcome = try_rung(compilation, ladder, (too_low + best.rung) / 2);
        if (outcome.bytes <= limit)
            best = outcome;
        else
            too_low = outcome.rung;
    }
    return best;
}

// In the units of --memory-limit, and rounded up, so that it can be given back as a limit.
static const char *size_text(Arena *arena, int64_t bytes) {
    static const char units[] = "KMGT";
    int unit = 0;
    double amount = (double)bytes / 1024;
    for (; amount >= 10000 && units[unit + 1]; unit++)
        amount /= 1024;
    return arena_format(arena, "%.0f%c", ceil(amount), units[unit]);
}

// A rank's share of the step is recomputed as far as the whole step is.
static void recompute_shard(Compilation *compilation, double height) {
    Entry *shard = entries_find(&compilation->entries, "shard");
    if (!shard)
        return;
    Graph **graph = &shard->graph;
    const Ladder *ladder = ladder_create(*graph, compilation->model->batch_size);
    int rung = (int)ceil(height * ladder_height(ladder));
    *graph = with_copies(compilation->model->arena, *graph, ladder_choices(ladder, rung));
}

bool pass_recompute(Compilation *compilation) {
    const Model *model = compilation->model;
    Entry *train = entries_main(&compilation->entries, DLC_TASK_TRAIN);
    int64_t limit = compilation->options.memory_limit;
    if (!limit || !train)
        return true;
    Graph **graph = &train->graph;
    const char *device = compilation->target.gpu ? "a GPU" : "the CPU";
    const Ladder *ladder = ladder_create(*graph, model->batch_size);
    Outcome plain = try_rung(compilation, ladder, 0), best = climb(compilation, ladder, plain);
    if (best.bytes > limit) {
        report(SEVERITY_ERROR, (Location){0},
               "a batch of %" PRId64 " does not fit in %s on %s: it takes %s, and %s with recomputation at its best. "
               "Lower batch_size, or give --memory-limit to the executable instead, which splits each batch",
               model->batch_size, size_text(model->arena, limit), device, size_text(model->arena, plain.bytes),
               size_text(model->arena, best.bytes));
        return false;
    }
    if (!best.rung) {
        report(SEVERITY_NOTE, (Location){0}, "a batch of %" PRId64 " takes %s on %s, so nothing is recomputed",
               model->batch_size, size_text(model->arena, plain.bytes), device);
        return true;
    }
    *graph = with_copies(model->arena, *graph, ladder_choices(ladder, best.rung));
    recompute_shard(compilation, (double)best.rung / ladder_height(ladder));
    report(SEVERITY_NOTE, (Location){0},
           "with recomputation, a batch of %" PRId64 " takes %s instead of %s on %s, for %.1f%% more arithmetic",
           model->batch_size, size_text(model->arena, best.bytes), size_text(model->arena, plain.bytes), device,
           100 * (best.flops / plain.flops - 1));
    return true;
}
