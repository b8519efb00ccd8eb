// A screen's output: bounds on the distances from a few rows to a panel of 32 vectors.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <type_traits>

#include "common/base.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

constexpr float kTiny = 0x1p-80f;           // covers all that underflows in a screen
constexpr float kHuge = 0x1p120f;           // lower bounds are capped here, so none overflows
constexpr float kRoundingSlack = 0x1p-20f;  // covers the roundings of one update of a bound
constexpr float kLargestNorm = 0x1p80f;     // a longer vector's products get no bound

template <class Real>
constexpr double kRoundoff = std::numeric_limits<Real>::epsilon() / 2;

// gpukm/backends/compiled/planning.py has the same numbers.
enum Screen { kInt8, kDirect, kFewColumns, kSparse, kProduct, kAxes, kPrecise, kScreens };

// Lower bounds on the reference distances, in centred units; -infinity where there is none, and
// never NaN. An empty lane holds +infinity, up to a whole vector. Later lanes are not written.
struct alignas(kCacheLine) Tile {
    TileOf<float> lower;
};

// The output of kPrecise: float64 bounds, in the reference distance's own units.
struct alignas(kCacheLine) PreciseTile {
    TileOf<double> lower;
};

// The rows and the panel of one tile. Rows after the first kTileRows may be prefetched.
struct TilePlace {
    const u32* rows;
    size_t count, panel;

    size_t height() const { return std::min(count, kTileRows); }
};

// Bounds on one pair's reference distance, in centred units.
struct Interval {
    float lower, upper;
};

using Lanes = u32;  // a bit for each lane of a panel
constexpr Lanes kAllLanes = ~Lanes{0};

constexpr Lanes first_lanes(size_t count) { return kAllLanes >> (kTileLanes - count); }

// The lanes in which left(lane) <= right(lane). Both return a vector, from that lane on.
template <class T, class Left, class Right>
GPUKM_INLINE Lanes lanes_at_most(Left left, Right right, size_t width = kTileLanes) {
    Lanes lanes = 0;
    if constexpr (kVectorBytes == 16) {  // `at_most` is slow there, so bits are gathered only once
        using Bits = Vector<std::conditional_t<sizeof(T) == 4, u32, u64>>;
        Bits first{}, bits{};
        for (size_t i = 0; i < kLanes<T>; i++) first[i] = 1 << i;
        GPUKM_UNROLL
        for (size_t lane = 0; lane < width; lane += kLanes<T>)
            bits |= (Bits)(left(lane) <= right(lane)) & first << u32(lane);
        for (size_t i = 0; i < kLanes<T>; i++) lanes |= bits[i];
    } else {
        GPUKM_UNROLL
        for (size_t lane = 0; lane < width; lane += kLanes<T>)
            lanes |= at_most(left(lane), right(lane)) << lane;
    }
    return lanes;
}

// Arguments for `lanes_at_most`: an array's values, or one value in every lane.
template <class T>
GPUKM_INLINE auto each_of(const T* values) {
    return [=](size_t lane) { return load(values + lane); };
}
template <class T>
GPUKM_INLINE auto all_are(T value) {
    return [=](size_t) { return broadcast(value); };
}

template <class T>
GPUKM_INLINE Lanes lanes_within(const T* lower, T limit, size_t width = kTileLanes) {
    return lanes_at_most<T>(each_of(lower), all_are(limit), width);
}

// The least of a tile row's first kWidth lanes, or of those that are above `limit`.
template <size_t kWidth>
GPUKM_INLINE float least_above(const float* lower, std::optional<float> limit = {}) {
    Floats result = broadcast(kInfinity);
    GPUKM_UNROLL
    for (size_t lane = 0; lane < kWidth; lane += kLanes<float>) {
        const Floats lanes = load(lower + lane);
        result = !limit ? minimum(lanes, result) : lanes > *limit ? minimum(lanes, result) : result;
    }
    return least(result);
}

}  // namespace gpukm::GPUKM_ISA
