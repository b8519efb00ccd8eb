// A block of 32 queries, one in each SIMD lane. The rows that they search, the *targets*, are taken
// one at a time, so a search can skip any target and any query.
#pragma once

#include <span>

#include "common/base.h"
#include "common/screens.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

// The lanes in which a comparison of integers holds. test(lane) gives a vector, from that lane on.
template <class Test>
GPUKM_INLINE Lanes true_lanes(Test test) {
    return lanes_at_most<float>(
        [&](size_t lane) { return __builtin_convertvector(test(lane), Floats); }, all_are(-1.0f));
}

struct alignas(kCacheLine) QueryBlock {
    // What the reducer says of each query; then the same in float32 and centred units.
    double limits[kTileLanes] = {}, slopes[kTileLanes] = {};
    float screen_limits[kTileLanes] = {}, screen_slopes[kTileLanes] = {};
    i32 labels[kTileLanes] = {};   // the reducer's `label` of each query, such as its component
    u32 queries[kTileLanes] = {};  // ascending indices into the search's list of queries
    u32 last_query = 0;
    u32 panel = 0;   // its number among the blocks that are searched together
    Lanes open = 0;  // the queries that are not answered yet

    GPUKM_INLINE Lanes reaching(double distance) const {
        return lanes_at_most<double>(all_are(distance), each_of(limits));
    }
    GPUKM_INLINE Lanes labelled_above(i32 label) const {
        return true_lanes([&](size_t lane) { return load(labels + lane) > label; });
    }
    GPUKM_INLINE Lanes not_labelled(i32 label) const {
        return true_lanes([&](size_t lane) { return load(labels + lane) != label; });
    }
};

// Lays queries out in panels, and returns the screens from the targets to them.
class QueryPanels {
   public:
    virtual ~QueryPanels() = default;

    // Panel i gets queries[32 * i] and the 31 after it.
    virtual Screens& prepare(std::span<const i32> queries) = 0;

    size_t most_panels = 1;
};

}  // namespace gpukm::GPUKM_ISA
