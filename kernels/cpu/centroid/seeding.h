// k-means++: drawing rows by distance, and each row's distance if a candidate became a seed.
// gpukm/backends/numpy/seeding.py is the twin.
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <numeric>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/centers.h"
#include "common/quantize.h"
#include "common/randomness.h"
#include "common/reference.h"
#include "common/screens.h"

namespace gpukm::GPUKM_ISA {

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

// Adds row i's weighted value (without values, its weight) to partial sum, or *strand*, i % 256.
// Writes the cumulative totals of the strands.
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

// Each centre's rows are in ascending order.
struct PairList {
    std::vector<i32> rows, centers;
    std::vector<double> distances;
};

template <class Real, class Screen>
void list_pairs(Screen& screen, Reference<Real>& reference, const std::vector<u32>& batch,
                const Centers<Real>& centers, size_t center_tile, const double* limits,
                PairList& pairs) {
    const double unit = centers.unit() * (1 + kRoundingSlack);
    const size_t width = centers.width(center_tile);
    Tile tile;
    for (size_t first = 0; first < batch.size(); first += kTileRows) {
        const size_t count = std::min(2 * kTileRows, batch.size() - first);
        screen.bound(&batch[first], count, center_tile, tile);
        for (size_t r = 0; r < std::min(count, kTileRows); r++) {
            const size_t row = batch[first + r];
            const float limit = std::min<double>(limits[row] * unit, FLT_MAX);
            u32 nearer = lanes_within(tile.lower[r], width, limit);
            if (nearer) reference.select(row);
            for (; nearer; nearer &= nearer - 1) {
                const i32 center =
                    centers.center_in[center_tile * kTileLanes + std::countr_zero(nearer)];
                const double distance = std::max(reference.to(center), 0.0);
                if (!(distance < limits[row])) continue;
                pairs.rows.push_back(row);
                pairs.centers.push_back(center);
                pairs.distances.push_back(distance);
            }
        }
    }
}

// The pairs whose reference distance is below the row's limit. Stops soon after `most` pairs.
template <class Real>
PairList pairs_within(const Rows& rows, Span span, const Centers<Real>& centers,
                      const double* limits, size_t batch_rows, size_t most) {
    Reference<Real> reference(rows, centers.values.data(), centers.norms.data(), centers.manhattan);
    const size_t coded_rows =
        centers.screen == kInt8 ? std::min(batch_rows, span.end - span.first) : 0;
    Buffer<i8> codes(coded_rows * code_bytes(rows.d));
    std::vector<QuantizedTerms> terms(coded_rows);
    CodedRows coded{codes.data(), terms.data()};
    std::vector<u32> batch;
    PairList pairs;
    with_screen(rows, centers, coded, [&](auto& screen) {
        for (size_t first = span.first; first < span.end; first += batch_rows) {
            batch.resize(std::min(batch_rows, span.end - first));
            std::iota(batch.begin(), batch.end(), first);
            coded.first = first;
            if (coded_rows)
                quantize_rows(rows, {first, first + batch.size()}, centers.centering, coded);
            for (size_t center_tile = 0; center_tile < centers.center_tiles; center_tile++) {
                list_pairs(screen, reference, batch, centers, center_tile, limits, pairs);
                if (pairs.rows.size() > most) return;
            }
        }
    });
    return pairs;
}

}  // namespace gpukm::GPUKM_ISA
