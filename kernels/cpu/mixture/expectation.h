// The E-step, a tile of rows at a time: screen the components, compute the candidates' exact
// log-probabilities (*levels*), and turn those into responsibilities (*shares*).
#pragma once

#include <algorithm>
#include <vector>

#include "common/base.h"
#include "common/simd.h"
#include "mixture/components.h"
#include "mixture/elementary.h"
#include "mixture/levels.h"
#include "mixture/screen.h"

namespace gpukm::GPUKM_ISA {

struct Share {
    u32 row, component;
    double share;
};

// A value for each row. The first two may be null.
struct Posterior {
    i32* labels;
    double *probabilities, *log_densities;
};

class Expectation {
   public:
    Expectation(const Rows& rows, const Components& components)
        : components_(components),
          tile_rows_(kStrip * std::clamp<size_t>(kTileValues / kStrip / (rows.d + components.k), 1,
                                                 kMostTileRows / kStrip)),
          differences_(rows),
          screen_(components, tile_rows_),
          exact_(components),
          listed_(tile_rows_ * components.k),
          rows_(listed_.size()),
          levels_(listed_.size() + kLanes<double>) {}

    size_t tile_rows() const { return tile_rows_; }

    // Appends the responsibilities that are not 0.
    void run(Span tile, const Posterior& posterior, std::vector<Share>& shares) {
        const size_t count = tile.end - tile.first;
        size_t firsts[kMostTileRows + 1] = {};  // where each row's pairs start
        screen_.estimate(differences_, tile);
        for (size_t i = 0; i < count; i++) {
            firsts[i + 1] = firsts[i] + screen_.candidates(i, listed_.data() + firsts[i]);
            for (size_t pair = firsts[i]; pair < firsts[i + 1]; pair++)
                rows_[pair] = tile.first + i;
        }
        const size_t pairs = firsts[count];
        find_levels(pairs);

        double highest[kMostTileRows], logs[kMostTileRows] = {};
        for (size_t i = 0; i < count; i++) {
            size_t best = firsts[i];
            for (size_t pair = best + 1; pair < firsts[i + 1]; pair++)
                best = levels_[pair] > levels_[best] ? pair : best;
            highest[i] = levels_[best];
            if (posterior.labels) posterior.labels[tile.first + i] = listed_[best];
            for (size_t pair = firsts[i]; pair < firsts[i + 1]; pair++) levels_[pair] -= highest[i];
        }
        double* odds = levels_.data();
        for (size_t at = 0; at < pairs; at += kLanes<double>)
            store(odds + at, odds_of(load(odds + at)));

        size_t kept = shares.size();
        shares.resize(kept + pairs);
        for (size_t i = 0; i < count; i++) {
            i64 whole = 0;
            for (size_t pair = firsts[i]; pair < firsts[i + 1]; pair++) whole += i64(odds[pair]);
            const double total = whole;
            for (size_t pair = firsts[i]; pair < firsts[i + 1]; pair++) {
                shares[kept] = {rows_[pair], listed_[pair], odds[pair] / total};
                kept += odds[pair] > 0;
            }
            if (posterior.probabilities) posterior.probabilities[tile.first + i] = kCertain / total;
            logs[i] = total / kCertain;
        }
        shares.resize(kept);
        for (size_t i = 0; i < count; i += kLanes<double>) store(logs + i, log_of(load(logs + i)));
        for (size_t i = 0; i < count; i++)
            posterior.log_densities[tile.first + i] = highest[i] + logs[i];
    }

   private:
    static constexpr size_t kMostTileRows = 64, kTileValues = 1 << 16;
    static constexpr size_t kCachedValues = 1 << 16;  // of the factors

    void find_levels(size_t pairs) {
        // If the factors are large, sort the pairs by component, so each factor is read once.
        const bool sorted =
            components_.shape == kFull && components_.k * components_.factor_size() > kCachedValues;
        order_.resize(pairs);
        for (size_t pair = 0; pair < pairs; pair++) order_[pair] = u64{listed_[pair]} << 32 | pair;
        if (sorted) std::sort(order_.begin(), order_.end());
        constexpr size_t kTogether = Levels::kTogether;
        for (size_t first = 0; first < pairs; first += kTogether) {
            u32 places[kTogether];
            Pair chosen[kTogether];
            double found[kTogether];
            for (size_t i = 0; i < kTogether; i++) {
                places[i] = u32(order_[std::min(first + i, pairs - 1)]);
                chosen[i] = {rows_[places[i]], listed_[places[i]]};
            }
            exact_.find(differences_, chosen, found);
            for (size_t i = 0; i < kTogether; i++) levels_[places[i]] = found[i];
        }
    }

    const Components components_;
    const size_t tile_rows_;
    Differences differences_;
    ComponentScreen screen_;
    Levels exact_;
    Buffer<u32> listed_, rows_;  // each candidate pair's component and row
    Buffer<double> levels_;
    std::vector<u64> order_;
};

inline void find_posterior(const Rows& rows, Span span, const Components& components,
                           const Posterior& posterior, double* table) {
    Expectation expectation(rows, components);
    std::vector<Share> shares;
    for (size_t first = span.first; first < span.end; first += expectation.tile_rows()) {
        shares.clear();
        expectation.run({first, std::min(first + expectation.tile_rows(), span.end)}, posterior,
                        shares);
        if (!table) continue;
        for (const Share& each : shares)
            table[each.row * components.k + each.component] = each.share;
    }
}

}  // namespace gpukm::GPUKM_ISA
