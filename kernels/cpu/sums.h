// Moving rows between clusters' integer sums. gpukm/backends/numpy/sums.py is the twin.

// protocol.Sums. Unsigned, so that a sum may wrap on its way to a total that fits.
struct Sums {
    u64* limbs;  // [limb, cluster, column or weight]
    size_t count, k, d;
    double value_scale, weight_scale;

    size_t plane() const { return k * (d + 1); }
    u64* of(size_t cluster) const { return limbs + cluster * (d + 1); }
};

// Adding it to a value below 2^51 leaves the nearest integer in the low bits.
constexpr double kRounder = 0x1.8p52;
constexpr u64 kRounderBits = std::bit_cast<u64>(kRounder);

// Adds one value's digits at `to`, and takes them away at `from`. Either may be null.
GPUKM_INLINE void move_value(double value, const Sums& sums, u64* to, u64* from, size_t column) {
    const size_t plane = sums.plane(), limbs = sums.count;
    for (size_t limb = 0; limb < limbs; limb++, column += plane) {
        const double shifted = value + kRounder;
        const u64 digit = std::bit_cast<u64>(shifted) - kRounderBits;
        if (to) to[column] += digit;
        if (from) from[column] -= digit;
        value = (value - (shifted - kRounder)) * 0x1p32;
    }
}

GPUKM_INLINE void move_values(Doubles values, const Sums& sums, u64* to, u64* from, size_t column) {
    const size_t plane = sums.plane(), limbs = sums.count;
    for (size_t limb = 0; limb < limbs; limb++, column += plane) {
        const Doubles shifted = values + kRounder;
        const Vector<u64> digits = (Vector<u64>)shifted - kRounderBits;
        if (to) store(to + column, load(to + column) + digits);
        if (from) store(from + column, load(from + column) - digits);
        values = (values - (shifted - kRounder)) * 0x1p32;
    }
}

// Moves each row whose label is not its `old` one, which is -1 or null for none. It writes only
// the sums of `clusters`, so that threads can share the others.
template <class Real>
void move_rows(const Rows& rows, Span span, const double* weights, const i32* old,
               const i32* labels, Span clusters, const Sums sums) {
    constexpr size_t kChunk = 1024, kLookAhead = 2;
    RowReader<Real> reader(rows);
    const size_t d = rows.d;
    const u32 lowest = clusters.first, owned = clusters.end - clusters.first;
    for (size_t first = span.first; first < span.end; first += kChunk) {
        u32 movers[kChunk];
        size_t count = 0;
        for (size_t row = first; row < std::min(span.end, first + kChunk); row++) {
            const u32 before = old ? old[row] : -1, after = labels[row];
            movers[count] = row;
            count += (before != after) & ((before - lowest < owned) | (after - lowest < owned));
        }
        for (size_t i = 0; i < count; i++) {
            if (i + kLookAhead < count) reader.expect(movers[i + kLookAhead]);
            const size_t row = movers[i];
            const u32 before = old ? old[row] : -1, after = labels[row];
            u64* to = after - lowest < owned ? sums.of(after) : nullptr;
            u64* from = before - lowest < owned ? sums.of(before) : nullptr;
            const double weight = weights ? weights[row] : 1, scale = sums.value_scale;
            if (rows.sparse()) {
                const SparseRow<Real> x(rows, row);
                for (size_t place = 0; place < x.size; place++)
                    move_value(x.values[place] * weight * scale, sums, to, from, x.column(place));
            } else {
                const Real* x = reader[row];
                size_t column = 0;
                for (; column + kLanes<double> <= d; column += kLanes<double>)
                    move_values(load_doubles(x + column) * weight * scale, sums, to, from, column);
                for (; column < d; column++)
                    move_value(x[column] * weight * scale, sums, to, from, column);
            }
            move_value(weight * sums.weight_scale, sums, to, from, d);
        }
    }
}
