// The engine of passes.cuh that any GPU can run: tiles of f32, and a fused multiply-add for each term. `Element` is the
// operands' type, to which weights are rounded as they are for tensor cores.

template <class Element, int WARPS, int ROWS, int STREAMED, int RESULT_RUN>
struct PlainEngine : Tiling<WARPS, ROWS, STREAMED, 8, 1, RESULT_RUN> {
    typedef Tiling<WARPS, ROWS, STREAMED, 8, 1, RESULT_RUN> Base;
    static constexpr int STAGES = 1, QUAD = 4;
    static constexpr bool HAS_TENSOR_CORES = false;

    // The last four floats of a row are not used. They put any eight neighbouring rows into different banks.
    template <int TILE_ROWS, int USED_COLUMNS> struct alignas(16) Tile {
        static constexpr int COLUMNS = (USED_COLUMNS + 15) / 16 * 16;
        f32 elements[TILE_ROWS][COLUMNS + QUAD];

        template <int COUNT> INLINE Piece<f32, COUNT> &at(i32 row, i32 column) {
            return (Piece<f32, COUNT> &)elements[row][column];
        }
    };

    template <int TILE_ROWS, int COLUMNS, class Source>
    static INLINE void fetch(Tile<TILE_ROWS, COLUMNS> &tile, const Source &source, i32 first_row) {
        constexpr int PADDED = Tile<TILE_ROWS, COLUMNS>::COLUMNS, TOGETHER = Source::DENSE ? 4 : 1;
        Base::template for_each_run<TILE_ROWS, PADDED, QUAD, TOGETHER>([&](i32 row, i32 column) {
            Piece<f32, QUAD> x;
            source.load(x.at, first_row + row, column);
            tile.template at<QUAD>(row, column) = x;
        });
    }

    template <class Source> static INLINE void fetch_float(f32 &target, const Source &source, i32 row, i32 column) {
        target = source.element(row, column);
    }

    static INLINE void await_fetches() {}

    // x += owned @ streamed.T
    template <class Owned, class Streamed>
    static INLINE void add_row_products(typename Base::Scores &x, Owned &owned, Streamed &streamed) {
#pragma unroll 2
        for (i32 column = 0; column < Owned::COLUMNS; column += QUAD) {
            Piece<f32, QUAD> a[ROWS];
            UNROLLED(r, ROWS) a[r] = owned.template at<QUAD>(Base::row(r), column);
            UNROLLED(c, Base::SCORES) {
                const Piece<f32, QUAD> b = streamed.template at<QUAD>(Base::score_column(c), column);
                UNROLLED(r, ROWS) UNROLLED(i, QUAD) x[r][c] = fmaf(a[r].at[i], b.at[i], x[r][c]);
            }
        }
    }

    // sums += weights @ streamed. Each member of a team in turn hands its weights to the others.
    template <int COUNT, class Streamed>
    static INLINE void add_weighted_rows(f32 (&sums)[ROWS][COUNT], typename Base::Scores &weights, Streamed &streamed) {
        UNROLLED(r, ROWS) UNROLLED(c, Base::SCORES) weights[r][c] = f32(Element(weights[r][c]));
#pragma unroll 1
        for (i32 giver = 0; giver < Base::TEAM; giver++)
            UNROLLED(c, Base::SCORES) {
                f32 a[ROWS];
                UNROLLED(r, ROWS) a[r] = __shfl_sync(WHOLE_WARP, weights[r][c], giver, Base::TEAM);
                UNROLLED(run, COUNT / RESULT_RUN) {
                    const int first = run * RESULT_RUN;
                    const auto b = streamed.template at<RESULT_RUN>(c * Base::TEAM + giver, Base::result_column(first));
                    UNROLLED(r, ROWS) UNROLLED(i, RESULT_RUN)
                        sums[r][first + i] = fmaf(a[r], b.at[i], sums[r][first + i]);
                }
            }
    }
};
