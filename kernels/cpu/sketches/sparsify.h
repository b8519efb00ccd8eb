// Random sparsification into CSR. gpukm/backends/numpy/sparsify.py is the twin.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "common/base.h"
#include "common/randomness.h"
#include "common/rows.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

struct Sampling {
    u64 key, start;  // `start` is row 0's position in the data
    double floor, slope;

    GPUKM_INLINE double chance(double value) const {
        const double chance = floor + slope * std::fabs(value);
        return chance < 1 ? chance : 1;
    }
};

// [byte]: the positions of its set bits, from the lowest.
inline constexpr auto kPlacesOfOnes = [] {
    std::array<std::array<u32, 8>, 256> table{};
    for (u32 byte = 0; byte < 256; byte++)
        for (u32 place = 0, count = 0; place < 8; place++)
            if (byte >> place & 1) table[byte][count++] = place;
    return table;
}();

// Lists `first` + the position of each set bit in `byte`, with no branch to mispredict. It always
// writes eight values, and returns how many are valid.
GPUKM_INLINE size_t list_ones(u32 byte, u32 first, u32* list) {
    VectorOf<u32, 32> places;
    __builtin_memcpy(&places, kPlacesOfOnes[byte].data(), sizeof places);
    places += first;
    __builtin_memcpy(list, &places, sizeof places);
    return std::popcount(byte);
}

// One row's entries that are not zero, and which of them are kept.
template <class Real>
class RowSampler {
   public:
    RowSampler(const Rows& rows, const Sampling& sampling)
        : rows_(rows), sampling_(sampling), reader_(rows) {}

    // Writes the row's kept entries, and counts them.
    GPUKM_INLINE size_t run(size_t row, Real* values, i32* columns) {
        const size_t stored = rows_.sparse() ? gather_sparse(row) : gather_dense(row);
        if (row + 1 < rows_.n) reader_.prefetch_row(row + 1);  // it arrives during the hashing
        const size_t count = draw(advance(sampling_.key, sampling_.start + row), stored);
        for (size_t i = 0; i < count; i++)
            values[i] = values_[kept_[i]], columns[i] = columns_[kept_[i]];
        for (size_t i = 0; i < count; i++) values[i] = values[i] / sampling_.chance(values[i]);
        return count;
    }

   private:
    static constexpr size_t kSpare = 16;  // so that whole vectors may be read and written

    GPUKM_INLINE void make_room(size_t entries) {
        if (values_.size() >= entries + kSpare) return;
        const size_t size = entries + kSpare;
        values_.resize(size), columns_.resize(size), steps_.resize(size), kept_.resize(size);
    }

    GPUKM_INLINE size_t gather_sparse(size_t row) {
        const SparseRow<Real> x(rows_, row);
        make_room(x.size);
        size_t count = 0;
        for (size_t place = 0; place < x.size; place++)
            if (x.values[place] != 0)
                values_[count] = x.values[place], columns_[count++] = x.column(place);
        return count;
    }

    GPUKM_INLINE size_t gather_dense(size_t row) {
        constexpr size_t kStep = std::max<size_t>(kLanes<Real>, 8);
        const Real* x = reader_[row];
        const size_t d = rows_.d;
        make_room(d);
        u32* columns = columns_.data();
        size_t count = 0;
        for (size_t first = 0; first < d; first += kStep) {
            u32 zeros = 0;
            GPUKM_UNROLL
            for (size_t lane = 0; lane < kStep; lane += kLanes<Real>) {
                const size_t i = std::min(first + lane, d);
                zeros |= at_most(absolute(load_upto(x + i, d - i)), Vector<Real>{}) << lane;
            }
            GPUKM_UNROLL
            for (size_t lane = 0; lane < kStep; lane += 8)
                count += list_ones(~zeros >> lane & 255, first + lane, columns + count);
        }
        Real* values = values_.data();
        for (size_t i = 0; i < count; i++) values[i] = x[columns[i]];
        return count;
    }

    // Lists in `kept_` the entries whose uniform number is below their chance.
    GPUKM_INLINE size_t draw(u64 state, size_t stored) {
        const Real* values = values_.data();
        const u32* columns = columns_.data();
        u64* steps = steps_.data();
        u32* kept = kept_.data();
        const double floor = sampling_.floor, slope = sampling_.slope;
        for (size_t i = 0; i < stored; i++) steps[i] = state + (columns[i] + u64{1}) * kGoldenStep;
        size_t count = 0;
        for (size_t first = 0; first < stored; first += 8) {
            u32 dropped = ~u32{0} << std::min<size_t>(stored - first, 8);
            GPUKM_UNROLL
            for (size_t lane = 0; lane < 8; lane += kLanes<double>) {
                // Placed in the low bits of the double 2^52, a 32-bit integer needs no conversion.
                const Vector<u64> bits = mix(load(steps + first + lane)) >> 32 | u64{0x433} << 52;
                const Doubles uniform = ((Doubles)bits - (0x1p52 - 0.5)) * 0x1p-32;
                const Doubles chance =
                    floor + slope * absolute(load_doubles(values + first + lane));
                dropped |= at_most(chance, uniform) << lane;
            }
            count += list_ones(~dropped & 255, first, kept + count);
        }
        return count;
    }

    const Rows rows_;
    const Sampling sampling_;
    RowReader<Real> reader_;
    std::vector<Real> values_;
    std::vector<u32> columns_, kept_;
    std::vector<u64> steps_;
};

// `values` and `columns` have room for every entry of the span; `counts` is by row of the block.
// Returns how many entries were kept.
template <class Real>
size_t sparsify(const Rows& rows, Span span, const Sampling sampling, Real* values, i32* columns,
                i32* counts) {
    RowSampler<Real> sampler(rows, sampling);
    size_t total = 0;
    for (size_t row = span.first; row < span.end; row++)
        total += counts[row] = sampler.run(row, values + total, columns + total);
    return total;
}

}  // namespace gpukm::GPUKM_ISA
