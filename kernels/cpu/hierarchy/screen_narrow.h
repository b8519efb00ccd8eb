// A screen by float32 products, for rows so narrow that the 8-bit screen's epilogue would take
// longer than its product. screen_int8.h describes `bound`.
//
// With centred rows of squared lengths N and M, and u = 2⁻²⁴: rounding the rows moves their
// distance by at most 16u(N + M), and each of the d + 1 additions errs by at most 2u(N + M).

class NarrowRows {
   public:
    static constexpr size_t kMostColumns = 24;

    NarrowRows(size_t n, size_t d) : d_(d), values_(n * (d + 1)) {}

    // d centred values, and then the squared length less its share of the error.
    const float* operator[](size_t row) const { return &values_[row * (d_ + 1)]; }

    template <class Real>
    void put(size_t row, const Real* x, const Centering<Real>& centering) {
        float* to = &values_[row * (d_ + 1)];
        double norm = 0;
        for (size_t i = 0; i < d_; i++) {
            to[i] = (x[i] - centering.origin[i]) * centering.scale;
            norm += double{to[i]} * to[i];
        }
        const bool is_ranked = norm < kLargestNorm;
        to[d_] = is_ranked ? norm * (1 - (2 * d_ + 32) * 0x1p-24) - kTiny : -kInfinity;
        if (!is_ranked) std::fill_n(to, d_, 0);
    }

   private:
    const size_t d_;
    std::vector<float> values_;
};

class NarrowScreen {
   public:
    // The `queries` are among the rows.
    NarrowScreen(const NarrowRows& rows, size_t d, std::span<const u32> queries)
        : rows_(rows), d_(d), columns_(round_up(queries.size(), kTileCenters) * (d + 1)) {
        for (size_t slot = 0; slot < queries.size(); slot++) {
            const float* x = rows[queries[slot]];
            float* to =
                &columns_[slot / kTileCenters * kTileCenters * (d + 1) + slot % kTileCenters];
            for (size_t i = 0; i <= d; i++) to[i * kTileCenters] = i < d ? -2 * x[i] : x[d];
        }
    }

    GPUKM_INLINE void bound(const u32* rows, size_t count, size_t center_tile, Tile& tile) const {
        const float* columns = &columns_[center_tile * kTileCenters * (d_ + 1)];
        for (size_t top = 0; top < kTileRows; top += kRows) {
            const float* x[kRows];
            GPUKM_UNROLL
            for (size_t r = 0; r < kRows; r++) x[r] = rows_[rows[std::min(top + r, count - 1)]];
            for (size_t lane = 0; lane < kTileCenters; lane += 2 * kLanes<float>)
                in_registers(x, columns + lane, &tile.lower[top][lane]);
        }
    }

   private:
    static constexpr size_t kRows = kVectorBytes == 64 ? 8 : 4;  // AVX2 has half the registers

    GPUKM_INLINE void in_registers(const float* const* x, const float* columns,
                                   float* lower) const {
        const size_t d = d_;
        Floats sums[kRows][2];
        GPUKM_UNROLL
        for (size_t i = 0; i < 2 * kRows; i++)
            sums[i / 2][i % 2] =
                load(columns + d * kTileCenters + i % 2 * kLanes<float>) + x[i / 2][d];
        for (size_t column = 0; column < d; column++, columns += kTileCenters) {
            const Floats own[2] = {load(columns), load(columns + kLanes<float>)};
            GPUKM_UNROLL
            for (size_t r = 0; r < kRows; r++) {
                const Floats value = broadcast(x[r][column]);
                for (const size_t v : {0, 1}) sums[r][v] = multiply_add(value, own[v], sums[r][v]);
            }
        }
        GPUKM_UNROLL
        for (size_t i = 0; i < 2 * kRows; i++)
            store(lower + i / 2 * kTileCenters + i % 2 * kLanes<float>, sums[i / 2][i % 2]);
    }

    const NarrowRows& rows_;
    const size_t d_;
    Buffer<float> columns_;  // [centre tile][column, and then the norm][lane]
};
