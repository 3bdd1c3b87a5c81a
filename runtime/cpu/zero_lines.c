#include "runtime/cpu/zero_lines.h"

#include "common/macros.h"

#include <assert.h>
#include <string.h>

enum {
    FEWEST_LINES = 8,
    WORD_LINES = 64,
    TASK_WORDS = 2, // a product with fewer lines is searched without waking the other threads
    CHUNK_BYTES = 64,
};

typedef struct {
    const Product *product;
    const Nest *nest;
    int64_t lengths[2]; // of each operand's lines, or 0 if they are not looked at
    LiveLines *live;
} Search;

bool is_zero_line(const char *line, int64_t length, int64_t element_bytes) {
    uint64_t all_but_signs = element_bytes == 2 ? 0x7FFF7FFF7FFF7FFFu : 0x7FFFFFFF7FFFFFFFu, seen = 0;
    const char *end = line + length * element_bytes;
    for (; end - line >= CHUNK_BYTES && !(seen & all_but_signs); line += CHUNK_BYTES) {
        uint64_t words[CHUNK_BYTES / sizeof(uint64_t)];
        memcpy(words, line, sizeof words);
        for (int i = 0; i < COUNT_OF(words); i++)
            seen |= words[i];
    }
    for (; line < end && !(seen & all_but_signs); line += element_bytes) {
        uint64_t element = 0;
        memcpy(&element, line, (size_t)element_bytes);
        seen |= element;
    }
    return !(seen & all_but_signs);
}

static uint64_t search_word(const Search *search, int64_t first) {
    int64_t count = MIN(WORD_LINES, search->nest->points - first), offsets[WORD_LINES];
    uint64_t live = UINT64_MAX >> (WORD_LINES - count);
    for (int operand = OPERAND_A; operand <= OPERAND_B; operand++) {
        if (!search->lengths[operand])
            continue;
        int64_t element_bytes = search->product->kernel->operands[operand].element_bytes;
        list_offsets(search->nest, operand, first, count, offsets);
        for (int64_t i = 0; i < count; i++)
            if ((live >> i & 1) &&
                is_zero_line(operand_at(search->product, operand, offsets[i]), search->lengths[operand], element_bytes))
                live &= ~(UINT64_C(1) << i);
    }
    return live;
}

static void search_task(const void *opaque, int64_t task, void *scratch) {
    (void)scratch;
    const Search *search = opaque;
    int64_t end = MIN((task + 1) * TASK_WORDS, CEIL_DIV(search->nest->points, WORD_LINES));
    for (int64_t word = task * TASK_WORDS; word < end; word++)
        search->live->bits[word] = search_word(search, word * WORD_LINES);
}

// All matrices must have the same lines.
static bool can_search(const Product *product, int operand) {
    bool can = !product->kernel->operands[operand].in_blocks;
    for (int i = 0; i < product->matrices.count; i++)
        can &= product->matrices.loops[i].strides[operand] == 0;
    return can;
}

static bool find_live(CpuDevice *cpu, Search search, int64_t saved) {
    const Product *product = search.product;
    int64_t points = search.nest->points, words = CEIL_DIV(points, WORD_LINES);
    bool is_worthwhile = product->kernel->small_blocks ||
                         (saved * product->matrices.points >= CPU_FEWEST_SAVED && points >= FEWEST_LINES);
    for (int operand = OPERAND_A; operand <= OPERAND_B; operand++)
        search.lengths[operand] *= can_search(product, operand);
    if (!is_worthwhile || points > MOST_LINES || !(search.lengths[OPERAND_A] || search.lengths[OPERAND_B]))
        return false;
    cpu_run_tasks(cpu, search_task, &search, CEIL_DIV(words, TASK_WORDS));
    LiveLines *live = search.live;
    live->count = 0;
    for (int64_t word = 0; word < words; word++)
        live->count += __builtin_popcountll(live->bits[word]);
    if (!live->count)
        live->count = live->bits[0] = 1;
    return live->count < points;
}

// The length of a's lines along this nest, or 0 if their elements are not consecutive.
static int64_t consecutive_length(const Nest *nest) {
    return is_consecutive(nest, OPERAND_A) ? nest->points : 0;
}

bool find_live_rows(CpuDevice *cpu, const Product *product, LiveLines *live) {
    Search search = {product, &product->rows, {consecutive_length(&product->depth), 0}, live};
    return find_live(cpu, search, product->depth.points * product->columns);
}

bool find_live_depth(CpuDevice *cpu, const Product *product, LiveLines *live) {
    const Nest *depth = &product->depth;
    if (!depth->count || depth->loops[depth->count - 1].strides[OPERAND_A] == 1) // its tiles count on that
        return false;
    int64_t columns = product->column_stride == 1 ? product->columns : 0;
    Search search = {product, depth, {consecutive_length(&product->rows), columns}, live};
    return find_live(cpu, search, product->rows.points * product->columns);
}

void list_live_points(const LiveLines *live, int64_t first, int64_t count, int32_t *points) {
    int64_t word = 0;
    for (; first >= __builtin_popcountll(live->bits[word]); word++)
        first -= __builtin_popcountll(live->bits[word]);
    for (int64_t listed = -first; listed < count; word++)
        for (uint64_t bits = live->bits[word]; bits && listed < count; bits &= bits - 1, listed++)
            if (listed >= 0)
                points[listed] = (int32_t)(word * WORD_LINES + __builtin_ctzll(bits));
}

void list_live_offsets(const Nest *nest, const LiveLines *live, int array, int64_t first, int64_t count,
                       int64_t *offsets) {
    if (!live) {
        list_offsets(nest, array, first, count, offsets);
        return;
    }
    int32_t points[MOST_LISTED];
    assert(count <= MOST_LISTED);
    list_live_points(live, first, count, points);
    for (int64_t done = 0, length; done < count; done += length) {
        length = run_length(points + done, count - done);
        list_offsets(nest, array, points[done], length, offsets + done);
    }
}
