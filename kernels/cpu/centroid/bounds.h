// The bounds that let a row keep its label unscreened: Hamerly's with one group, and Yinyang's
// with several. They are distances, not squared, in centred units.
#pragma once

#include <cmath>

#include "centroid/centers.h"
#include "common/base.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

struct Bounds {
    i32* labels;
    float* upper;   // [row]: bounds the distance to its own centre
    float* lower;   // [row, group]: bounds the distances to the group's other centres
    float reserve;  // a row whose margin may be below this is never skipped; FEKM needs that
};

GPUKM_INLINE float lower_distance(float squares) {
    return std::sqrt(squares > 0 ? squares < kHuge ? squares : kHuge : 0) * (1 - kRoundingSlack);
}

GPUKM_INLINE float upper_distance(float squares) {
    return std::sqrt(squares) * (1 + kRoundingSlack);
}

// Widens the rows' bounds by how far the centres moved. Lists and counts the rows that fail the
// test, upper < every lower, and so may change cluster.
template <class Real>
size_t update_bounds(const Centers<Real>& centers, const Bounds& bounds, Span span,
                     u32* undecided) {
    const size_t groups = centers.groups;
    const float* __restrict drift = centers.drift.data();
    const float* __restrict group_drift = centers.group_drift.data();
    const i32* __restrict labels = bounds.labels;
    float* __restrict upper = bounds.upper;
    float* __restrict lower = bounds.lower;
    const float reserve = bounds.reserve;
    for (size_t row = span.first; row < span.end; row++)
        upper[row] = (upper[row] + drift[labels[row]]) * (1 + kRoundingSlack);
    if (groups == 1) {
        for (size_t row = span.first; row < span.end; row++)
            lower[row] = (lower[row] - group_drift[0]) * (1 - kRoundingSlack);
        return list_where(span, undecided,
                          [=](size_t row) { return !(lower[row] > upper[row] + reserve); });
    }
    return list_where(span, undecided, [=](size_t row) {
        float* const own = lower + row * groups;
        const float limit = upper[row] + reserve;
        Short<i32> reached{};
        size_t group = 0;
        for (; group + 4 <= groups; group += 4) {
            const Short<float> bounds = (unaligned<Short<float>>(own + group) -
                                         unaligned<Short<float>>(group_drift + group)) *
                                        (1 - kRoundingSlack);
            __builtin_memcpy(own + group, &bounds, sizeof bounds);
            reached |= ~(bounds > limit);
        }
        bool any = ((Short<u64>)reached)[0] | ((Short<u64>)reached)[1];
        for (; group < groups; group++)
            any |=
                !((own[group] = (own[group] - group_drift[group]) * (1 - kRoundingSlack)) > limit);
        return any;
    });
}

}  // namespace gpukm::GPUKM_ISA
