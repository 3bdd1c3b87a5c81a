#include "runtime/cpu/product.h"

#include "common/macros.h"

#include <string.h>

static void evaluate_nest(Nest *nest, const CpuNest *symbolic, const int64_t *sizes) {
    nest->count = (int)symbolic->count;
    nest->points = 1;
    for (int i = 0; i < nest->count; i++) {
        nest->loops[i].extent = dlc_size(symbolic->loops[i].extent, sizes);
        nest->loops[i].strides[OPERAND_A] = dlc_size(symbolic->loops[i].a_stride, sizes);
        nest->loops[i].strides[OPERAND_B] = dlc_size(symbolic->loops[i].b_stride, sizes);
        nest->loops[i].strides[RESULT] = dlc_size(symbolic->loops[i].result_stride, sizes);
        nest->points *= nest->loops[i].extent;
    }
}

void list_offsets(const Nest *nest, int array, int64_t first, int64_t count, int64_t *offsets) {
    int64_t counters[MOST_LOOPS], offset = 0;
    for (int i = nest->count - 1; i >= 0; i--) {
        counters[i] = i ? first % nest->loops[i].extent : first;
        first = i ? first / nest->loops[i].extent : 0;
        offset += counters[i] * nest->loops[i].strides[array];
    }
    offsets[0] = offset;
    for (int inner = nest->count - 1; inner >= 0 && count > 0;) {
        int64_t run = MIN(count, nest->loops[inner].extent - counters[inner]),
                stride = nest->loops[inner].strides[array];
        for (int64_t i = 0; i < run; i++, offset += stride)
            *offsets++ = offset;
        count -= run;
        counters[inner] += run;
        for (int i = inner; i > 0 && counters[i] == nest->loops[i].extent; i--) {
            offset += nest->loops[i - 1].strides[array] - counters[i] * nest->loops[i].strides[array];
            counters[i] = 0;
            counters[i - 1]++;
        }
    }
}

void offsets_at(const Nest *nest, int64_t point, int64_t offsets[ARRAY_COUNT]) {
    memset(offsets, 0, ARRAY_COUNT * sizeof *offsets);
    for (int i = nest->count - 1; i >= 0; point /= nest->loops[i--].extent)
        for (int array = 0; array < ARRAY_COUNT; array++)
            offsets[array] += point % nest->loops[i].extent * nest->loops[i].strides[array];
}

int64_t list_runs(const int64_t *offsets, int64_t count, CpuRun *runs) {
    int64_t run_count = 0;
    for (int64_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && offsets[end] == offsets[end - 1] + 1)
            end++;
        runs[run_count++] = (CpuRun){offsets[first], first, end - first};
    }
    return run_count;
}

void carry_sections(const Product *product, int64_t block, bool is_last, float *sums, double *totals, int64_t count) {
    int64_t section = section_blocks(product);
    if (is_last && block > section) {
        for (int64_t i = 0; i < count; i++)
            sums[i] = (float)(totals[i] + sums[i]);
    } else if (!is_last && block > 0 && block % section == 0) {
        if (block == section)
            memset(totals, 0, (size_t)count * sizeof *totals);
        for (int64_t i = 0; i < count; i++)
            totals[i] += sums[i];
        memset(sums, 0, (size_t)count * sizeof *sums);
    }
}

// The first run that needs them fills them, so a model that sees only short rows never touches their memory.
static void find_kept_panels(const DlcFrame *frame, int64_t launch, Product *product) {
    const DlcEntry *entry = frame->entry;
    bool is_compact = product->kernel != entry->launches[launch].kernel; // then floats would undo what that saves
    if (!entry->steady.bytes || entry->steady.panels[launch] == DLC_NOT_KEPT || is_compact)
        return;
    product->may_be_kept = product->rows.points >= entry->steady.fewest_rows[launch];
    if (!frame->kept || entry->steady.panels[launch] >= frame->kept_bytes)
        return;
    product->is_prepared = frame->is_prepared && frame->kept[launch];
    frame->kept[launch] = (char)(product->is_prepared || product->may_be_kept);
    if (product->may_be_kept)
        product->kept = (float *)(frame->kept + entry->steady.panels[launch]);
}

void dlc_cpu_contraction(DlcFrame *frame, int64_t launch) {
    void *arguments[CPU_MAX_ARGUMENTS];
    const CpuContractionKernel *kernel = cpu_begin_launch(frame, launch, arguments);
    const int64_t *sizes = frame->sizes;
    Product product = {.kernel = kernel,
                       .arguments = arguments,
                       .sizes = sizes,
                       .columns = dlc_size(kernel->columns, sizes),
                       .column_stride = dlc_size(kernel->column_stride, sizes)};
    for (int i = 0; i < 2; i++) {
        const CpuOperand *operand = &kernel->operands[i];
        product.operands[i] =
            (const char *)arguments[operand->argument] + dlc_poly(&operand->offset, sizes) * operand->element_bytes;
        if (operand->in_blocks)
            product.origin = arguments[frame->entry->launches[launch].binding_count];
    }
    if (kernel->only_stores)
        product.result = (float *)arguments[kernel->result.argument] + dlc_poly(&kernel->result.offset, sizes);
    evaluate_nest(&product.matrices, &kernel->matrices, sizes);
    evaluate_nest(&product.rows, &kernel->rows, sizes);
    evaluate_nest(&product.depth, &kernel->depth, sizes);
    find_kept_panels(frame, launch, &product);
    if (kernel->held) {
        product.held = arguments[kernel->held];
        product.is_prepared = launch < frame->repeated_end;
    }
    int sparse;
    if (kernel->winograd)
        multiply_by_winograd(frame->cpu, &product);
    else if (has_very_few_rows(&product))
        multiply_very_few_rows(frame->cpu, &product);
    else if (product.held)
        multiply_by_held_panels(frame->cpu, &product);
    else if (find_sparse_operand(&product, &sparse))
        multiply_sparsely(frame->cpu, &product, sparse);
    else if (!product.may_be_kept && is_better_turned(&product))
        multiply_turned(frame->cpu, &product);
    else
        multiply_in_blocks(frame->cpu, &product);
    cpu_end_launch(frame, launch);
}
