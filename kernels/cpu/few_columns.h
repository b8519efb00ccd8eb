// The fused kernel for few columns and few centres, where ranking costs more than measuring.
//
// Each lane holds one row, and every centre is broadcast in turn, so the best two are kept with
// no work across lanes. A row whose best two are too close to call is left to the search.

constexpr size_t kMostFewColumns = 32;

template <class Real>
class FewColumns {
   public:
    FewColumns(const Rows& rows, const Centers<Real>& centers, const Bounds& bounds)
        : reader_(rows), centers_(centers), bounds_(bounds), bracket_(rows.d) {}

    // Labels the rows that it is sure of, moves the others to the front, and counts those.
    size_t run(u32* rows, size_t count) {
        switch (centers_.d) {
            case 1:
                return run<1>(rows, count);
            case 2:
                return run<2>(rows, count);
            case 3:
                return run<3>(rows, count);
            case 4:
                return run<4>(rows, count);
            default:
                return run<0>(rows, count);
        }
    }

   private:
    static constexpr size_t kVectors = kVectorBytes == 64 ? 4 : 2;  // as the registers allow
    static constexpr size_t kRows = kVectors * kLanes<Real>;

    // kColumns is d, or 0 for any d.
    template <size_t kColumns>
    size_t run(u32* rows, size_t count) {
        const size_t d = kColumns ? kColumns : centers_.d;
        const Real scale = centers_.frame.scale;
        size_t unsure = 0;
        for (size_t first = 0; first < count; first += kRows) {
            const size_t present = std::min(kRows, count - first);
            for (size_t r = 0; r < present; r++) {
                const Real* x = reader_[rows[first + r]];
                for (size_t i = 0; i < d; i++) columns_[i][r] = x[i] * scale;
            }
            for (size_t r = first + kRows; r < std::min(count, first + 2 * kRows); r++)
                __builtin_prefetch(reader_.address(rows[r]));
            rank<kColumns>();

            alignas(kCacheLine) float upper[kRows], lower[kRows];
            for (size_t r = 0; r < kRows; r += kLanes<float>) {
                const Floats best = bracket_.upper(bracket_.lower(load_floats(best_ + r)));
                // A sum that overflowed stands for one at least this large.
                const Floats second =
                    bracket_.lower(minimum(broadcast(kHuge / 2), load_floats(second_ + r)));
                store(upper + r, square_root(best) * (1 + kOutward));
                store(lower + r, square_root(maximum(second, Floats{})) * (1 - kOutward));
            }
            for (size_t r = 0; r < present; r++) {
                const u32 row = rows[first + r];
                bounds_.labels[row] = labels_[r];
                bounds_.upper[row] = upper[r];
                bounds_.lower[row] = lower[r];
                rows[unsure] = row;
                unsure += !(lower[r] > upper[r]);
            }
        }
        return unsure;
    }

    template <size_t kColumns>
    GPUKM_INLINE void rank() {
        using Reals = Vector<Real>;
        const size_t d = kColumns ? kColumns : centers_.d, k = centers_.k;
        Reals best[kVectors], second[kVectors], labels[kVectors] = {}, label{};
        for (size_t v = 0; v < kVectors; v++) best[v] = second[v] = broadcast<Real>(kInfinity);
        const Real* c = centers_.scaled.data();
        for (size_t center = 0; center < k; center++, c += d, label += 1) {
            Reals sums[kVectors] = {};
            for (size_t i = 0; i < d; i++) {
                GPUKM_UNROLL
                for (size_t v = 0; v < kVectors; v++)
                    sums[v] = add_term<false>(sums[v], load(&columns_[i][v * kLanes<Real>]) - c[i]);
            }
            GPUKM_UNROLL
            for (size_t v = 0; v < kVectors; v++) {
                labels[v] = sums[v] < best[v] ? label : labels[v];
                second[v] = minimum(maximum(sums[v], best[v]), second[v]);
                best[v] = minimum(sums[v], best[v]);
            }
        }
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v++) {
            store(best_ + v * kLanes<Real>, best[v]);
            store(second_ + v * kLanes<Real>, second[v]);
            store(labels_ + v * kLanes<Real>, labels[v]);
        }
    }

    RowReader<Real> reader_;
    const Centers<Real>& centers_;
    const Bounds bounds_;
    const DirectBracket<Real> bracket_;
    alignas(kCacheLine) Real columns_[kMostFewColumns][kRows] = {};
    alignas(kCacheLine) Real best_[kRows], second_[kRows], labels_[kRows];
};
