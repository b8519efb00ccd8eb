// The reducer behind the spanning tree: each component's lightest edge to another.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/tile.h"
#include "common/union_find.h"
#include "neighbors/index.h"
#include "neighbors/query_batch.h"
#include "neighbors/query_block.h"

namespace gpukm::GPUKM_ISA {

// A round of Borůvka's algorithm. A query's label is its component, and its limit is that
// component's lightest edge so far.
class NearestOutside : public IndexReducer {
   public:
    NearestOutside(const Index& index, const QueryList& list, const i32* components,
                   const double* floors, double* ceilings, double* weights, i32* targets)
        : order_(index.order),
          positions_(list.numbers),
          components_(components),
          floors_(floors),
          ceilings_(ceilings),
          weights_(weights),
          targets_(targets),
          node_components_(index.tree.summary<i32>(
              index.threads, [&](size_t position) { return components[position]; },
              [](i32 a, i32 b) { return a == b ? a : -1; })),
          node_floors_(index.tree.summary<double>(
              index.threads, [&](size_t position) { return floors[position]; },
              [](double a, double b) { return std::min(a, b); })) {}

    i32 label(size_t query) const { return components_[positions_[query]]; }

    double limit(size_t query) const {
        const double ceiling = load_shared(ceilings_[label(query)]);
        return floors_[positions_[query]] <= ceiling ? ceiling : kAnswered;
    }

    GPUKM_INLINE Lanes wants_node(const QueryBlock& block, size_t node) const {
        return block.not_labelled(node_components_[node]) & block.reaching(node_floors_[node]);
    }

    GPUKM_INLINE Lanes wants_target(const QueryBlock& block, u32 target) const {
        return block.not_labelled(components_[target]) & block.reaching(floors_[target]);
    }

    bool wants_pair(size_t query, u32 target, double lower) const {
        return edge(query, target, lower) < std::pair(weights_[query], targets_[query]);
    }

    void found(size_t query, u32 target, double distance) {
        if (!wants_pair(query, target, distance)) return;
        const auto [weight, row] = edge(query, target, distance);
        weights_[query] = weight, targets_[query] = row;
        lower_shared(ceilings_[label(query)], weight);
    }

   private:
    std::pair<double, i32> edge(size_t query, u32 target, double distance) const {
        return {std::max({floors_[positions_[query]], floors_[target], distance}), order_[target]};
    }

    const i32 *const order_, *const positions_, *const components_;
    const double* const floors_;
    double *const ceilings_, *const weights_;
    i32* const targets_;
    std::vector<i32> node_components_;
    std::vector<double> node_floors_;
};

}  // namespace gpukm::GPUKM_ISA
