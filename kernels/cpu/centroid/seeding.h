// k-means++: drawing rows by distance, and each row's distance if a candidate became a seed.
// gpukm/backends/numpy/seeding.py is the twin.
#pragma once

#include <algorithm>
#include <map>
#include <numeric>
#include <vector>

#include "common/base.h"
#include "common/randomness.h"
#include "common/search.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kPartialSums = 256;  // protocol.PARTIAL_SUMS

// trials[candidate, row] = min(nearest[row], their distance). They must start as `nearest`.
struct TrySeeds : Reducer {
    const double* nearest;
    double* trials;
    size_t n;

    double limit(size_t row) const { return nearest[row]; }
    void found(size_t row, u32 candidate, double distance) {
        trials[candidate * n + row] = distance;
    }
};

struct FoundPair {
    u32 row, center;
    double distance;
};

// Lists the pairs whose distance is below the row's limit. Each centre's rows are ascending.
struct PairsWithin : Reducer {
    const double* limits;
    std::vector<FoundPair> pairs;

    double limit(size_t row) const { return limits[row]; }
    void found(size_t row, u32 center, double distance) {
        if (distance != limits[row]) pairs.push_back({u32(row), center, distance});
    }
};

// protocol.Pairs
struct PairsByCenter {
    std::vector<i64> offsets;
    std::vector<i32> rows;
    std::vector<double> distances;

    // `lists` are the tasks' pairs, by each task's first row.
    PairsByCenter(const std::map<size_t, std::vector<FoundPair>>& lists, size_t k)
        : offsets(k + 2) {
        for (const auto& list : lists)
            for (const FoundPair& pair : list.second) offsets[pair.center + 2]++;
        std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
        rows.resize(offsets.back()), distances.resize(offsets.back());
        offsets.pop_back();
        for (const auto& list : lists) {
            for (const FoundPair& pair : list.second) {
                const size_t place = offsets[pair.center + 1]++;
                rows[place] = pair.row, distances[place] = pair.distance;
            }
        }
    }
};

// Adds row i's weighted value (without values, its weight) to partial sum i % 256.
// Writes the cumulative totals of the partial sums.
inline void add_partial_sums(const double* values, const double* weights, size_t n,
                             double (&totals)[kPartialSums]) {
    std::fill_n(totals, kPartialSums, 0);
    for (size_t first = 0; first < n; first += kPartialSums) {
        const size_t count = std::min(kPartialSums, n - first);
        for (size_t i = 0; i < count; i++)
            totals[i] += weights[first + i] * (values ? values[first + i] : 1);
    }
    std::partial_sum(totals, totals + kPartialSums, totals);
}

inline double weighted_total(const double* values, const double* weights, size_t n) {
    double totals[kPartialSums];
    add_partial_sums(values, weights, n, totals);
    return totals[kPartialSums - 1];
}

// Draws `count` rows in proportion to their weighted values. Of each pair of `uniforms`, the first
// picks a partial sum and the second a row in it; where nothing has weight, the first is picked.
inline void draw_rows(const double* values, const double* weights, size_t n, const double* uniforms,
                      size_t count, i64* rows) {
    double totals[kPartialSums];
    add_partial_sums(values, weights, n, totals);
    std::vector<double> along;
    for (size_t draw = 0; draw < count; draw++) {
        const double first = uniforms[2 * draw], second = uniforms[2 * draw + 1];
        const size_t part =
            (std::upper_bound(totals, totals + kPartialSums, first * totals[kPartialSums - 1]) -
             totals) %
            kPartialSums;
        along.clear();
        for (size_t row = part; row < n; row += kPartialSums)
            along.push_back(weights[row] * (values ? values[row] : 1));
        std::partial_sum(along.begin(), along.end(), along.begin());
        const size_t place =
            std::upper_bound(along.begin(), along.end(), second * along.back()) - along.begin();
        rows[draw] = place % along.size() * kPartialSums + part;
    }
}

// The rows for which uniform * unit < weight * cost. `start` is row 0's position in the data.
inline std::vector<i64> draw_by_cost(Span span, const double* costs, const double* weights, u64 key,
                                     u64 start, double unit) {
    constexpr size_t kBatch = 256;
    std::vector<i64> drawn;
    for (size_t first = span.first; first < span.end; first += kBatch) {
        const size_t count = std::min(kBatch, span.end - first);
        double chances[kBatch];  // a loop of their own, which the compiler vectorises
        for (size_t i = 0; i < count; i++)
            chances[i] = (u32(advance(advance(key, start + first + i), 0) >> 32) + 0.5) * 0x1p-32;
        for (size_t i = 0, row = first; i < count; i++, row++)
            if (chances[i] * unit < (weights ? weights[row] : 1) * costs[row]) drawn.push_back(row);
    }
    return drawn;
}

}  // namespace gpukm::GPUKM_ISA
