
// The plain matrix product, which needs no library. It is what cuBLAS's results are held to, and what runs without it.

// How far apart a matrix's elements lie: in its rows, its columns, and the two levels of the batch.
struct Strides {
    i64 row, column, outer, inner;
};

#define STRIDES(x) i64 x##_row, i64 x##_column, i64 x##_outer, i64 x##_inner
#define STRIDES_OF(x) Strides{x##_row, x##_column, x##_outer, x##_inner}

enum { PRODUCT_TILE = 64, PRODUCT_DEPTH = 16, PRODUCT_THREADS = 256 };

// A block's part of one operand. Its rows are longer than the tile, so that a column's elements lie in different banks.
struct alignas(16) Panel {
    f32 at[PRODUCT_DEPTH][PRODUCT_TILE + 4];
};

// panel[p][i] = source[i * step + p * depth_step], or 0 past the edges. Neighbouring threads take neighbouring elements.
template <class T> INLINE void fill_panel(Panel &panel, const T *source, i64 count, i64 step, i64 depth, i64 depth_step) {
#pragma unroll 1
    for (int at = threadIdx.x; at < PRODUCT_TILE * PRODUCT_DEPTH; at += PRODUCT_THREADS) {
        const int i = step == 1 ? at % PRODUCT_TILE : at / PRODUCT_DEPTH;
        const int p = step == 1 ? at / PRODUCT_TILE : at % PRODUCT_DEPTH;
        panel.at[p][i] = i < count && p < depth ? f32(source[i * step + p * depth_step]) : 0.0f;
    }
}

// A thread's 4 x 4 sums. Each panel is summed apart, so that a long depth does not drift.
INLINE void add_panels(f32 (&sums)[4][4], const Panel &a, const Panel &b, int row, int column, int depth) {
    f32 parts[4][4] = {};
#pragma unroll 4
    for (int p = 0; p < depth; p++) {
        const Packed<f32> x = *(const Packed<f32> *)&a.at[p][row], y = *(const Packed<f32> *)&b.at[p][column];
#pragma unroll
        for (int at = 0; at < 16; at++)
            parts[at / 4][at % 4] = fmaf(x.at[at % 4], y.at[at / 4], parts[at / 4][at % 4]);
    }
#pragma unroll
    for (int at = 0; at < 16; at++)
        sums[at / 4][at % 4] += parts[at / 4][at % 4];
}

// c [m, n] = a [m, k] b [k, n] + addend + bias. Each block takes a tile of one product. The addend may be c itself.
template <class T, class Result>
INLINE void multiply_tiles(const T *a, const T *b, Result *c, const Result *addend, const Result *bias, i64 m, i64 n, i64 k,
                           i64 inner_batch, Strides in_a, Strides in_b, Strides in_c, Strides in_addend) {
    __shared__ Panel a_panel, b_panel;
    const u32 row_tiles = (m + PRODUCT_TILE - 1) / PRODUCT_TILE, column_tiles = (n + PRODUCT_TILE - 1) / PRODUCT_TILE;
    const i64 top = (i64)(blockIdx.x % row_tiles) * PRODUCT_TILE;
    const i64 left = (i64)(blockIdx.x / row_tiles % column_tiles) * PRODUCT_TILE;
    const u32 product = blockIdx.x / row_tiles / column_tiles;
    const i64 outer = product / (u32)inner_batch, inner = product % (u32)inner_batch;
    const auto place = [&](Strides in, i64 i, i64 j) { return i * in.row + j * in.column + outer * in.outer + inner * in.inner; };

    const int row = threadIdx.x % 16 * 4, column = threadIdx.x / 16 * 4;
    const bool has_results = top + row < m && left + column < n;
    f32 sums[4][4] = {};
    for (i64 start = 0; start < k; start += PRODUCT_DEPTH) {
        fill_panel(a_panel, a + place(in_a, top, start), m - top, in_a.row, k - start, in_a.column);
        fill_panel(b_panel, b + place(in_b, start, left), n - left, in_b.column, k - start, in_b.row);
        __syncthreads();
        if (has_results)
            add_panels(sums, a_panel, b_panel, row, column, k - start < PRODUCT_DEPTH ? k - start : PRODUCT_DEPTH);
        __syncthreads();
    }
    if (!has_results)
        return;
    c += place(in_c, top + row, left + column);
    const i64 first_term = place(in_addend, top + row, left + column);
#pragma unroll
    for (int at = 0; at < 16; at++) {
        const int i = at % 4, j = at / 4;
        if (top + row + i >= m || left + column + j >= n)
            continue;
        f32 sum = sums[j][i];
        if (bias)
            sum += f32(bias[top + row + i]);
        if (addend)
            sum += f32(addend[first_term + i + j * in_addend.column]);
        c[i + j * in_c.column] = Result(sum);
    }
}
