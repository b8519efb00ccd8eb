// A step of k-means++: what each candidate would leave of every row's distance to the seeds.
// gpukm/backends/numpy/seeding.py is the twin.

constexpr size_t kStrands = 256;  // protocol.STRANDS

template <class Real, class Screen>
void try_seeds_by(Screen& screen, const Rows& rows, Span span, const Centers<Real>& candidates,
                  const double* nearest, double* trials) {
    Reference<Real> reference(rows, candidates.values.data(), candidates.norms.data(),
                              candidates.manhattan);
    for (size_t candidate = 0; candidate < candidates.k; candidate++)
        std::copy(nearest + span.first, nearest + span.end,
                  trials + candidate * rows.n + span.first);
    const double unit = candidates.unit() * (1 + kRoundingSlack);
    Tile tile;
    for (size_t first = span.first; first < span.end; first += kTileRows) {
        u32 upcoming[2 * kTileRows];
        std::iota(upcoming, upcoming + 2 * kTileRows, first);
        const size_t count = std::min(2 * kTileRows, span.end - first);
        screen.bound(upcoming, count, 0, tile);
        for (size_t r = 0; r < std::min(count, kTileRows); r++) {
            const size_t row = first + r;
            const float limit = std::min<double>(nearest[row] * unit, FLT_MAX);
            u32 nearer = lanes_within(tile.lower[r], candidates.k, limit);
            if (nearer) reference.select(row);
            for (; nearer; nearer &= nearer - 1) {
                const size_t candidate = candidates.center_in[std::countr_zero(nearer)];
                trials[candidate * rows.n + row] =
                    std::min(nearest[row], std::max(reference.to(candidate), 0.0));
            }
        }
    }
}

// trials[candidate, row] = min(nearest[row], their distance), for one centre tile of candidates.
template <class Real>
void try_seeds(const Rows& rows, Span span, const Centers<Real>& candidates, const CodedRows& coded,
               const double* nearest, double* trials) {
    with_screen(rows, candidates, coded, [&](auto& screen) {
        try_seeds_by(screen, rows, span, candidates, nearest, trials);
    });
}

// Row i's weighted value, or without values its weight, goes to strand i % 256. Writes the
// strands' running totals.
inline void add_strands(const double* values, const double* weights, size_t n,
                        double (&totals)[kStrands]) {
    std::fill_n(totals, kStrands, 0);
    for (size_t first = 0; first < n; first += kStrands) {
        const size_t count = std::min(kStrands, n - first);
        for (size_t i = 0; i < count; i++)
            totals[i] += weights[first + i] * (values ? values[first + i] : 1);
    }
    std::partial_sum(totals, totals + kStrands, totals);
}

inline double strand_total(const double* values, const double* weights, size_t n) {
    double totals[kStrands];
    add_strands(values, weights, n, totals);
    return totals[kStrands - 1];
}

// Draws `count` rows in proportion to their weighted values. Of each pair of `uniforms`, the first
// picks a strand and the second a row in it; where nothing has weight, the first is picked.
inline void draw_rows(const double* values, const double* weights, size_t n, const double* uniforms,
                      size_t count, i64* rows) {
    double totals[kStrands];
    add_strands(values, weights, n, totals);
    std::vector<double> along;
    for (size_t draw = 0; draw < count; draw++) {
        const double first = uniforms[2 * draw], second = uniforms[2 * draw + 1];
        const size_t strand =
            (std::upper_bound(totals, totals + kStrands, first * totals[kStrands - 1]) - totals) %
            kStrands;
        along.clear();
        for (size_t row = strand; row < n; row += kStrands)
            along.push_back(weights[row] * (values ? values[row] : 1));
        std::partial_sum(along.begin(), along.end(), along.begin());
        const size_t place =
            std::upper_bound(along.begin(), along.end(), second * along.back()) - along.begin();
        rows[draw] = place % along.size() * kStrands + strand;
    }
}
