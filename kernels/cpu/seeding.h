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
    const double unit = candidates.unit() * (1 + kOutward);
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

// trials[candidate, row] = min(nearest[row], their distance), for one panel of candidates.
template <class Real>
void try_seeds(const Rows& rows, Span span, const Centers<Real>& candidates, const CodedRows& coded,
               const double* nearest, double* trials) {
    with_screen(rows, candidates, coded, [&](auto& screen) {
        try_seeds_by(screen, rows, span, candidates, nearest, trials);
    });
}

// Row i's weighted value goes to strand i % 256, and then the strands are added in order.
inline double strand_total(const double* values, const double* weights, size_t n) {
    double strands[kStrands] = {};
    for (size_t first = 0; first < n; first += kStrands) {
        const size_t count = std::min(kStrands, n - first);
        for (size_t i = 0; i < count; i++) strands[i] += weights[first + i] * values[first + i];
    }
    return std::accumulate(strands, strands + kStrands, 0.0);
}
