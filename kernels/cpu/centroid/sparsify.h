// Random sparsification into CSR. gpukm/backends/numpy/sparsify.py is the twin.

// SplitMix64's output `steps + 1` places after `state`.
GPUKM_INLINE u64 advance(u64 state, u64 steps) {
    u64 bits = state + (steps + 1) * 0x9E3779B97F4A7C15ull;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
    return bits ^ bits >> 31;
}

struct Sampling {
    u64 key, start;  // `start` is row 0's position in the data
    double floor, slope;

    GPUKM_INLINE double chance(double value) const {
        const double chance = floor + slope * std::fabs(value);
        return chance < 1 ? chance : 1;
    }
};

// Writes a row's entries that are not zero, and counts them.
template <class Real>
GPUKM_INLINE size_t nonzeros(const Rows& rows, RowReader<Real>& reader, size_t row, Real* values,
                             i32* columns) {
    size_t count = 0;
    if (rows.sparse()) {
        const SparseRow<Real> x(rows, row);
        for (size_t place = 0; place < x.size; place++)
            if (x.values[place] != 0)
                values[count] = x.values[place], columns[count++] = x.column(place);
        return count;
    }
    const Real* x = reader[row];
    for (size_t first = 0; first < rows.d; first += 64) {
        u64 stored = 0;
        for (size_t i = first; i < std::min(rows.d, first + 64); i += kLanes<Real>) {
            const u32 zeros = at_most(absolute(load_upto(x + i, rows.d - i)), Vector<Real>{});
            stored |= u64{~zeros & ((1u << kLanes<Real>)-1)} << (i - first);
        }
        for (; stored; stored &= stored - 1) {
            const size_t column = first + std::countr_zero(stored);
            values[count] = x[column], columns[count++] = column;
        }
    }
    return count;
}

// `values` and `columns` have room for every entry of the span; `counts` is by row of the block.
// Returns how many entries were kept.
template <class Real>
size_t sparsify(const Rows& rows, Span span, const Sampling sampling, Real* values, i32* columns,
                i32* counts) {
    RowReader<Real> reader(rows);
    std::vector<u32> kept;
    size_t total = 0;
    for (size_t row = span.first; row < span.end; row++) {
        Real* own_values = values + total;
        i32* own_columns = columns + total;
        const size_t stored = nonzeros(rows, reader, row, own_values, own_columns);
        const u64 state = advance(sampling.key, sampling.start + row);
        if (kept.size() < stored) kept.resize(stored);
        const size_t count = list_where({0, stored}, kept.data(), [=](size_t i) {
            const double uniform = (u32(advance(state, own_columns[i]) >> 32) + 0.5) * 0x1p-32;
            return uniform < sampling.chance(own_values[i]);
        });
        for (size_t i = 0; i < count; i++)
            own_values[i] = own_values[kept[i]], own_columns[i] = own_columns[kept[i]];
        for (size_t i = 0; i < count; i++)
            own_values[i] = own_values[i] / sampling.chance(own_values[i]);
        counts[row] = count;
        total += count;
    }
    return total;
}
