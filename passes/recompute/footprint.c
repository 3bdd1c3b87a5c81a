#include "passes/recompute/footprint.h"

#include "common/macros.h"
#include "common/memory/packing.h"

enum { INPUT_COPIES = 4, LEAST_SPARE_BYTES = 10 << 20, SPARE_SHARE = 32, MOST_SPARE_BYTES = 64 << 20 };

typedef struct {
    Arena *arena;
    bool on_gpu;
    int64_t ranks;
    Map counted;                // the states and inputs, which entries have in common
    int64_t fixed, temporaries; // entries take turns with the latter
} Footprint;

static int64_t add_bytes(int64_t a, int64_t b) {
    return MIN(a + MIN(b, PACKING_TOO_LARGE), PACKING_TOO_LARGE);
}

static bool is_counted_already(Footprint *footprint, const Buffer *buffer) {
    if (buffer->kind != DLC_BUFFER_STATE && buffer->kind != DLC_BUFFER_INPUT)
        return false;
    const int key[] = {(int)buffer->kind, buffer->index};
    void **slot = map_slot(footprint->arena, &footprint->counted, key, sizeof key);
    bool was_counted = *slot;
    *slot = footprint;
    return was_counted;
}

static void add_schedule(Footprint *footprint, const Schedule *schedule, int64_t rows, int64_t whole_rows) {
    PackedBlock *blocks = NEW_ARRAY(footprint->arena, PackedBlock, schedule->buffers.count);
    int64_t count = 0;
    FOR_EACH (buffer, schedule->buffers) {
        int64_t bytes =
            add_bytes(0, dim_among_ranks(buffer->bytes, buffer->whole ? whole_rows : rows, footprint->ranks));
        if (footprint->on_gpu && buffer->place != PLACE_GPU)
            continue;
        if (buffer->kind == DLC_BUFFER_TEMPORARY)
            blocks[count++] = (PackedBlock){bytes, buffer->first, buffer->last, 0};
        else if (!is_counted_already(footprint, buffer))
            footprint->fixed =
                add_bytes(footprint->fixed, bytes * (buffer->kind == DLC_BUFFER_INPUT ? INPUT_COPIES : 1));
    }
    Packing packing;
    ENSURE(pack_blocks(blocks, count, DLC_ALIGNMENT, &packing));
    footprint->temporaries = MAX(footprint->temporaries, packing.bytes);
}

// However small the micro-batches are, the host reads whole batches.
static void add_batches(Footprint *footprint, const Model *model, int64_t part_rows) {
    FOR_EACH (input, model->inputs) {
        int64_t elements =
            dim_at(shape_elements(&input->shape), CEIL_DIV(model->batch_size, footprint->ranks) - part_rows);
        footprint->fixed = add_bytes(footprint->fixed, add_bytes(0, elements) * type_bytes(input->type) * INPUT_COPIES);
    }
}

int64_t planned_bytes(const Compilation *compilation, const Schedules *way, int64_t part_rows, int64_t ranks) {
    const Model *model = compilation->model;
    Footprint footprint = {.arena = arena_create(), .on_gpu = compilation->target->host != NULL, .ranks = ranks};
    FOR_EACH (schedule, *way) {
        unsigned traits = (*schedule)->entry->traits;
        if (traits & DLC_ENTRY_ON_PARTS)
            add_schedule(&footprint, *schedule, part_rows, part_rows * ranks);
        else
            add_schedule(&footprint, *schedule, CEIL_DIV(model->batch_size, traits & DLC_ENTRY_SHARED ? ranks : 1),
                         model->batch_size);
    }
    if (!footprint.on_gpu)
        add_batches(&footprint, model, part_rows);
    arena_destroy(footprint.arena);
    int64_t bytes = add_bytes(footprint.fixed, footprint.temporaries);
    return add_bytes(bytes, MIN(LEAST_SPARE_BYTES + bytes / SPARE_SHARE, MOST_SPARE_BYTES));
}
