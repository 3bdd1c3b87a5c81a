#include "runtime/cpu/finish.h"

void finish_zero_rows(Columns columns, int64_t first, int64_t end) {
    static const float zeros[MOST_BLOCK_COLUMNS + 4 * LINE_FLOATS]; // an epilogue reads whole vectors
    if (first < end)
        finish_rows(columns, first, end, zeros, 0);
}

void finish_live_rows(Columns columns, const int32_t *rows, int64_t count, const float *sums, int64_t stride) {
    for (int64_t done = 0, length; done < count; done += length) {
        length = run_length(rows + done, count - done);
        if (sums)
            finish_rows(columns, rows[done], rows[done] + length, sums + done * stride, stride);
        finish_zero_rows(columns, rows[done] + length, rows[done + length]);
    }
}
