// The E-step, a tile of rows at a time: screen the components, compute the candidates' exact
// log-probabilities, and turn those into responsibilities.
#pragma once

#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include "common/base.h"
#include "common/simd.h"
#include "mixture/components.h"
#include "mixture/elementary.h"
#include "mixture/log_probabilities.h"
#include "mixture/screen.h"

namespace gpukm::GPUKM_ISA {

struct Responsibility {
    u32 row, component;
    double value;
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
          pairs_(listed_.size()),
          log_probs_(listed_.size() + kLanes<double>) {}

    size_t tile_rows() const { return tile_rows_; }

    // Appends the responsibilities that are not 0.
    void run(Span tile, const Posterior& posterior, std::vector<Responsibility>& responsibilities) {
        const size_t count = tile.end - tile.first;
        size_t firsts[kMostTileRows + 1] = {};  // where each row's pairs start
        list_pairs(tile, firsts);
        const size_t pairs = firsts[count];
        exact_.find(differences_, pairs_.data(), pairs, log_probs_.data());

        double highest[kMostTileRows], logs[kMostTileRows] = {};
        for (size_t i = 0; i < count; i++) {
            size_t best = firsts[i];
            for (size_t pair = best + 1; pair < firsts[i + 1]; pair++)
                best = log_probs_[pair] > log_probs_[best] ? pair : best;
            highest[i] = log_probs_[best];
            if (posterior.labels) posterior.labels[tile.first + i] = listed_[best];
            for (size_t pair = firsts[i]; pair < firsts[i + 1]; pair++)
                log_probs_[pair] -= highest[i];
        }
        double* exps = log_probs_.data();
        for (size_t at = 0; at < pairs; at += kLanes<double>)
            store(exps + at, fixed_point_exp(load(exps + at)));

        size_t kept = responsibilities.size();
        responsibilities.resize(kept + pairs);
        for (size_t i = 0; i < count; i++) {
            i64 whole = 0;
            for (size_t pair = firsts[i]; pair < firsts[i + 1]; pair++) whole += i64(exps[pair]);
            const double total = whole;
            for (size_t pair = firsts[i]; pair < firsts[i + 1]; pair++) {
                responsibilities[kept] = {u32(tile.first + i), listed_[pair], exps[pair] / total};
                kept += exps[pair] > 0;
            }
            if (posterior.probabilities) posterior.probabilities[tile.first + i] = kCertain / total;
            logs[i] = total / kCertain;
        }
        responsibilities.resize(kept);
        for (size_t i = 0; i < count; i += kLanes<double>) store(logs + i, log_of(load(logs + i)));
        for (size_t i = 0; i < count; i++)
            posterior.log_densities[tile.first + i] = highest[i] + logs[i];
    }

   private:
    static constexpr size_t kMostTileRows = 64, kTileValues = 1 << 16;

    static constexpr int kSkippedTiles = 15;

    // Lists each row's candidates, and the same pairs in the order that suits `exact_`. If the
    // screen leaves most pairs, the next tiles go without it, on whichever thread they are.
    void list_pairs(Span tile, size_t* firsts) {
        const size_t count = tile.end - tile.first, k = components_.k;
        std::atomic<int>& to_skip = *components_.tiles_to_skip;
        const bool skips = to_skip.load() > 0;
        if (skips) {
            to_skip--;
        } else {
            screen_.estimate(differences_, tile);
        }
        for (size_t i = 0; i < count; i++) {
            u32* listed = listed_.data() + firsts[i];
            if (skips) std::iota(listed, listed + k, 0);
            firsts[i + 1] = firsts[i] + (skips ? k : screen_.candidates(i, listed));
        }
        const size_t pairs = firsts[count];
        if (!skips && pairs > 0.8 * count * k) to_skip = kSkippedTiles;

        const bool sorts = exact_.wants_sorted();
        if (sorts) {
            places_.assign(k + 1, 0);
            for (size_t pair = 0; pair < pairs; pair++) places_[listed_[pair] + 1]++;
            std::partial_sum(places_.begin(), places_.end(), places_.begin());
        }
        for (size_t i = 0; i < count; i++) {
            for (size_t pair = firsts[i]; pair < firsts[i + 1]; pair++) {
                const u32 component = listed_[pair];
                pairs_[sorts ? places_[component]++ : pair] = {u32(tile.first + i), component,
                                                               u32(pair)};
            }
        }
    }

    const Components& components_;
    const size_t tile_rows_;
    Differences differences_;
    ComponentScreen screen_;
    LogProbabilities exact_;
    Buffer<u32> listed_;  // each candidate pair's component
    Buffer<Pair> pairs_;
    std::vector<u32> places_;  // of the counting sort
    Buffer<double> log_probs_;
};

inline void find_posterior(const Rows& rows, Span span, const Components& components,
                           const Posterior& posterior, double* table) {
    Expectation expectation(rows, components);
    std::vector<Responsibility> responsibilities;
    for (size_t first = span.first; first < span.end; first += expectation.tile_rows()) {
        responsibilities.clear();
        expectation.run({first, std::min(first + expectation.tile_rows(), span.end)}, posterior,
                        responsibilities);
        if (!table) continue;
        for (const Responsibility& each : responsibilities)
            table[each.row * components.k + each.component] = each.value;
    }
}

}  // namespace gpukm::GPUKM_ISA
