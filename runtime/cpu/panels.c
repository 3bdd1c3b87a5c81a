// Brings a block's part of b into panels, for its tiles.
#include "runtime/cpu/block.h"

// Columns [first, end) of the block.
static void pack_columns(const Job *job, const Block *block, const CpuPanelCode *code, int64_t first, int64_t end,
                         const int64_t *depth_offsets, float *panels) {
    if (first == end)
        return;
    const Product *product = job->product;
    bool transposes = code->pack_transposed && are_consecutive(depth_offsets, block->depth);
    CpuPack *pack = transposes ? code->pack_transposed : code->pack;
    pack(operand_at(product, OPERAND_B, block->b + (block->first_column + first) * product->column_stride),
         depth_offsets, block->depth, product->column_stride, end - first, panels + first * block->depth,
         product->origin);
}

static void balance_panels(const Job *job, const Block *block, float *panels, float *notes) {
    const CpuPaired *code = job->product->kernel->paired;
    int64_t full = full_columns(job, block);
    for (int64_t column = 0; column < block->columns; column += job->product->kernel->full.width) {
        CpuBalanceColumns *balance = column < full ? code->full.balance : code->last.balance;
        balance(panels + column * block->depth, block->depth, notes + column_notes_at(column));
    }
}

static void pack_panels(const Job *job, const Block *block, const int64_t *depth_offsets, float *panels, float *notes) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t full = full_columns(job, block);
    pack_columns(job, block, &kernel->full, 0, full, depth_offsets, panels);
    pack_columns(job, block, &kernel->last, full, block->columns, depth_offsets, panels);
    if (job->work.is_paired)
        balance_panels(job, block, panels, notes);
}

// Those of a b that lies packed already.
static const float *given_panels(const Job *job, const Block *block) {
    return operand_at(job->product, OPERAND_B, block->b + block->first_depth * job->product->columns);
}

// Kept panels lie a block of depth after another, each with all the columns.
static float *kept_panels(const Job *job, const Block *block) {
    const Product *product = job->product;
    return product->kept + block->first_depth * ROUND_UP(product->columns, LINE_FLOATS) +
           block->first_column * block->depth;
}

// Their notes follow them all, likewise.
static float *kept_notes(const Job *job, const Block *block) {
    const Product *product = job->product;
    float *first = product->kept + job->work.depth * ROUND_UP(product->columns, LINE_FLOATS);
    return first + block->first_depth / job->blocking.depth * column_note_floats(product->columns) +
           column_notes_at(block->first_column);
}

void keep_panels(const void *opaque, int64_t task, void *room) {
    const Job *job = opaque;
    Scratch *scratch = room;
    Block block = {.columns = job->product->columns};
    start_depth_at(job, &block, task * job->blocking.depth);
    list_offsets(&job->product->depth, OPERAND_B, block.first_depth, block.depth, scratch->b_depth);
    pack_panels(job, &block, scratch->b_depth, kept_panels(job, &block),
                job->work.is_paired ? kept_notes(job, &block) : NULL);
}

void find_panels(const Job *job, Block *block, Scratch *scratch) {
    if (job->product->kept) {
        block->panels = kept_panels(job, block);
        block->notes = job->work.is_paired ? kept_notes(job, block) : NULL;
    } else if (job->work.b_is_packed) {
        block->panels = given_panels(job, block);
    } else {
        pack_panels(job, block, scratch->b_depth, scratch->panels, scratch->column_notes);
        block->panels = scratch->panels;
        block->notes = scratch->column_notes;
    }
}

// ---- Looking ahead ----

// Panels that are packed lie in one piece. Each tile fetches a part, which has a cache line for each request if tiles
// are enough.
static void expect_packed(const Job *job, const Block *block, const Block *next, Lookahead *ahead) {
    int64_t width = job->product->kernel->full.width, floats = next->depth * next->columns;
    int64_t tiles = CEIL_DIV(block->rows, rows_at_once(&job->work)) * CEIL_DIV(block->columns, width);
    int64_t parts = MIN(MIN(tiles, CEIL_DIV(floats, ahead->requests * LINE_FLOATS)), COUNT_OF(ahead->line_offsets));
    int64_t length = CEIL_DIV(floats, parts);
    for (int64_t part = 0; part < parts; part++)
        ahead->line_offsets[part] = part * length;
    const float *panels = job->product->kept ? kept_panels(job, next) : given_panels(job, next);
    expect_lines(ahead, panels, sizeof(float), parts, length);
}

static void expect_b(const Job *job, const Block *next, Lookahead *ahead) {
    const Product *product = job->product;
    int64_t *offsets = ahead->line_offsets;
    const void *start = operand_at(product, OPERAND_B, next->b + next->first_column * product->column_stride);
    int64_t element_bytes = product->kernel->operands[OPERAND_B].element_bytes;
    list_live_offsets(&product->depth, job->live_depth, OPERAND_B, next->first_depth, next->depth, offsets);
    if (product->column_stride == 1) {
        expect_lines(ahead, start, element_bytes, next->depth, next->columns);
    } else if (are_consecutive(offsets, next->depth)) {
        for (int64_t column = 1; column < next->columns; column++)
            offsets[column] = offsets[column - 1] + product->column_stride;
        expect_lines(ahead, start, element_bytes, next->columns, next->depth);
    }
}

void expect_panels(const Job *job, const Block *block, const Block *next, Lookahead *ahead) {
    bool is_same =
        next->b == block->b && next->first_column == block->first_column && next->first_depth == block->first_depth;
    if (is_same || job->panels_are_cached || job->product->kernel->operands[OPERAND_B].in_blocks)
        return;
    if (job->product->kept || job->work.b_is_packed)
        expect_packed(job, block, next, ahead);
    else
        expect_b(job, next, ahead);
}
