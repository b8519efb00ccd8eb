// Screens work on (x - origin) * scale, and report distances in those *centred units*. Any origin
// and any power of two give the right labels; good ones keep the error bounds small.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <type_traits>
#include <vector>

#include "common/base.h"
#include "common/rows.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

constexpr float kTiny = 0x1p-80f;           // covers all that underflows in a screen
constexpr float kHuge = 0x1p120f;           // lower bounds are capped here, so none overflows
constexpr float kRoundingSlack = 0x1p-20f;  // covers the roundings of one update of a bound

// A screen's output: a lower bound on each pair's reference distance, or -infinity if it has none.
// A slot with no centre holds +infinity. There is never a NaN.
struct alignas(kCacheLine) Tile {
    float lower[kTileRows][kTileLanes];

    // Filled here, as a screen does not write the vectors past a tile's last centre.
    Tile() {
        for (auto& row : lower) std::fill_n(row, kTileLanes, kInfinity);
    }
};

template <class Real>
constexpr double kRoundoff = std::numeric_limits<Real>::epsilon() / 2;

template <class Real>
struct Centering {
    Buffer<Real> origin;  // padded with zeros to whole vectors
    Real scale = 1;

    // Chosen from up to 64 evenly spaced dense rows, ignoring any over 1,024 times the usual size.
    Centering(const Rows& rows, bool centred) : origin(round_up(rows.d, kLanes<float>)) {
        RowReader<Real> reader(rows);
        const size_t d = rows.d, step = (rows.n + 63) / 64;
        std::vector<Real> sizes, ranked;
        for (size_t row = 0; row < rows.n; row += step) {
            sizes.push_back(farthest_value(reader[row], d));
            if (sizes.back() > 0) ranked.push_back(sizes.back());
        }
        if (ranked.empty()) return;
        std::sort(ranked.begin(), ranked.end());
        const double usual = ranked[(ranked.size() - 1) / 2];
        std::vector<size_t> typical;
        for (size_t i = 0; i < sizes.size(); i++)
            if (sizes[i] <= 1024 * usual) typical.push_back(i * step);

        double spread = 0;
        if (centred) {
            std::vector<double> sum(d);
            for (size_t row : typical) {
                const Real* x = reader[row];
                for (size_t i = 0; i < d; i++) sum[i] += x[i];
            }
            for (size_t i = 0; i < d; i++) origin[i] = sum[i] / typical.size();
            for (size_t row : typical)
                spread = std::max<double>(spread, farthest_value(reader[row], d));
        }
        const int reach = std::is_same_v<Real, float> ? 110 : 400;
        const int exponent = std::ilogb(spread > 0 ? spread : usual);
        scale = std::ldexp(1.0, -std::clamp(exponent, -reach, reach));
    }

   private:
    Real farthest_value(const Real* x, size_t d) const {
        Vector<Real> most{};
        for (size_t i = 0; i < d; i += kLanes<Real>)
            most = maximum(absolute(load_upto(x + i, d - i) - load(&origin[i])), most);
        Real result = 0;
        for (size_t lane = 0; lane < kLanes<Real>; lane++)
            result = std::max<Real>(result, most[lane]);
        return result;
    }
};

// A bit for each of a tile row's first `width` lanes that is at most `limit`, which is finite.
GPUKM_INLINE u32 lanes_within(const float* lowers, size_t width, float limit) {
    u32 bits = 0;
    for (size_t lane = 0; lane < width; lane += kLanes<float>)
        bits |= at_most(load(lowers + lane), broadcast(limit)) << lane;
    return bits;
}

// The least of a tile row's first kWidth lanes, or of those that are above `limit`.
template <size_t kWidth>
GPUKM_INLINE float least_above(const float* lowers, std::optional<float> limit = {}) {
    Floats result = broadcast(kInfinity);
    GPUKM_UNROLL
    for (size_t lane = 0; lane < kWidth; lane += kLanes<float>) {
        const Floats lanes = load(lowers + lane);
        result = !limit ? minimum(lanes, result) : lanes > *limit ? minimum(lanes, result) : result;
    }
    return least(result);
}

}  // namespace gpukm::GPUKM_ISA
