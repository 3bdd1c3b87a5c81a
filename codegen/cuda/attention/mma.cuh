// The engine of passes.cuh for bf16 on tensor cores, from compute_80 on.
//
// mma.m16n8k16 takes its operands as matrices of 8 by 8, of which a lane holds two neighbours in row lane / 4. Its sums
// lie the same way, so one product's sums are the next one's left operand without moving.

INLINE u32 shared_address(const void *pointer) { return (u32)__cvta_generic_to_shared(pointer); }

// Four matrices of 8 by 8. Lane i names row i % 8 of matrix i / 8.
template <bool TRANSPOSED> INLINE void load_matrices(u32 (&x)[4], const void *row) {
    if constexpr (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                     : "r"(shared_address(row)));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                     : "r"(shared_address(row)));
}

// [16, 8] += a [16, 16] @ b [16, 8]. `upper` and `lower` point at the lane's two sums in rows 0 to 7, and 8 to 15.
INLINE void multiply_add(f32 *upper, f32 *lower, const u32 (&a)[4], u32 b0, u32 b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Starts to copy BYTES from a matrix, or to write zeros if the place is outside it.
template <int BYTES, class Source> INLINE void start_copy(void *target, const Source &source, i32 row, i32 column) {
    const bool is_inside = source.has(row, column);
    const u64 from = __cvta_generic_to_global(is_inside ? source.address(row, column) : source.start);
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)), "l"(from),
                     "r"(is_inside ? 16 : 0)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(target)), "l"(from),
                     "r"(is_inside ? 4 : 0)
                     : "memory");
}

template <int WARPS, int ROWS, int STREAMED> struct MmaEngine : Tiling<WARPS, ROWS, STREAMED, 4, 2, 2> {
    typedef Tiling<WARPS, ROWS, STREAMED, 4, 2, 2> Base;
    static constexpr int STAGES = 2, CHUNK = 8, BANDS = ROWS / 2; // a band is the 16 rows of one mma
    static constexpr bool HAS_TENSOR_CORES = true;

    // ldmatrix reads one chunk of each of eight neighbouring rows, which must lie in different banks. A row of whole
    // lines of 128 bytes has its chunks permuted by its number. Any other gets one more, for an odd number of chunks.
    template <int TILE_ROWS, int USED_COLUMNS> struct Tile {
        static constexpr int COLUMNS = (USED_COLUMNS + 15) / 16 * 16;
        static constexpr bool IS_PERMUTED = COLUMNS % 64 == 0;
        Piece<u32, 4> chunks[TILE_ROWS][COLUMNS / CHUNK + !IS_PERMUTED];

        // `first_row` is a multiple of 8.
        INLINE Piece<u32, 4> &at(u32 first_row, u32 row, u32 chunk) {
            return chunks[first_row + row][IS_PERMUTED ? chunk ^ row % 8 : chunk];
        }
    };

    template <int TILE_ROWS, int COLUMNS, class Source>
    static INLINE void fetch(Tile<TILE_ROWS, COLUMNS> &tile, const Source &source, i32 first_row) {
        constexpr bool IS_COPIED = Source::DENSE && !Source::FINITE; // otherwise it passes through registers
        constexpr int PADDED = Tile<TILE_ROWS, COLUMNS>::COLUMNS, TOGETHER = IS_COPIED ? 8 : Source::DENSE ? 2 : 1;
        Base::template for_each_run<TILE_ROWS, PADDED, CHUNK, TOGETHER>([&](u32 row, u32 column) {
            Piece<u32, 4> &chunk = tile.at(0, row, column / CHUNK);
            if constexpr (IS_COPIED) {
                start_copy<16>(&chunk, source, first_row + row, column);
            } else {
                f32 x[CHUNK];
                source.load(x, first_row + row, column);
                Piece<u32, 4> pairs;
                UNROLLED(i, 4) pairs.at[i] = round_pair(x[2 * i], x[2 * i + 1]);
                chunk = pairs;
            }
        });
    }

    template <class Source> static INLINE void fetch_float(f32 &target, const Source &source, i32 row, i32 column) {
        start_copy<4>(&target, source, row, column);
    }

    static INLINE void await_fetches() {
        asm volatile("cp.async.commit_group;\n\tcp.async.wait_group 0;" ::: "memory");
    }

    // x += owned @ streamed.T
    template <class Owned, class Streamed>
    static INLINE void add_row_products(typename Base::Scores &x, Owned &owned, Streamed &streamed) {
        const u32 lane = Base::lane();
        UNROLLED(k, Owned::COLUMNS / 16) {
            u32 a[BANDS][4];
            UNROLLED(band, BANDS) {
                const u32 first_row = Base::first_row_of_warp() + 16 * band;
                load_matrices<false>(a[band], &owned.at(first_row, lane % 16, 2 * k + lane / 16));
            }
            UNROLLED(n, STREAMED / 16) {
                u32 b[4];
                load_matrices<false>(b, &streamed.at(16 * n, lane % 8 + lane / 16 * 8, 2 * k + lane / 8 % 2));
                add_to_bands(x, n, a, b);
            }
        }
    }

    // sums += weights @ streamed
    template <int COUNT, class Streamed>
    static INLINE void add_weighted_rows(f32 (&sums)[ROWS][COUNT], typename Base::Scores &weights, Streamed &streamed) {
        const u32 lane = Base::lane();
        UNROLLED(k, STREAMED / 16) {
            u32 a[BANDS][4];
            UNROLLED(band, BANDS) UNROLLED(i, 4) {
                const f32 *pair = &weights[2 * band + i % 2][4 * k + i / 2 * 2];
                a[band][i] = round_pair(pair[0], pair[1]);
            }
            UNROLLED(n, Streamed::COLUMNS / 16) {
                u32 b[4];
                load_matrices<true>(b, &streamed.at(16 * k, lane % 16, 2 * n + lane / 16));
                add_to_bands(sums, n, a, b);
            }
        }
    }

    // Adds a @ b to the columns from 16 * n to 16 * n + 15.
    template <int COUNT>
    static INLINE void add_to_bands(f32 (&sums)[ROWS][COUNT], int n, const u32 (&a)[BANDS][4], const u32 (&b)[4]) {
        UNROLLED(band, BANDS) UNROLLED(half, 2) {
            const int c = 4 * n + 2 * half;
            multiply_add(&sums[2 * band][c], &sums[2 * band + 1][c], a[band], b[2 * half], b[2 * half + 1]);
        }
    }
};
