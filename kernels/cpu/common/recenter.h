// Centres from integer sums. gpukm/backends/numpy/clusters.py is the twin, step for step.
#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "common/base.h"
#include "common/reference.h"
#include "common/simd.h"
#include "common/sums.h"

namespace gpukm::GPUKM_ISA {

// Double-double numbers: a float64 and its rounding error.
struct DoubleDoubles {
    Doubles high{}, low{};
};

template <bool kPrecise>
GPUKM_INLINE void add_above(Longs integer, DoubleDoubles& value) {
    const Doubles digit = (Doubles)((Vector<u64>)integer + kRounderBits) - kRounder;
    const Doubles below = value.high * 0x1p-32;
    value.high = digit + below;
    if (kPrecise) value.low = value.low * 0x1p-32 + (below - (value.high - digit));
}

// The values of up to a vector of columns, in units of the first limb.
template <bool kPrecise>
GPUKM_INLINE DoubleDoubles limbs_to_float(const Sums& sums, const u64* columns, size_t left) {
    DoubleDoubles value;
    Vector<u64> carry{};
    for (size_t limb = sums.count; limb--;) {
        Vector<u64> digit{};
        if (left >= kLanes<u64>) {
            digit = load(columns + limb * sums.plane());
        } else {
            for (size_t lane = 0; lane < left; lane++)
                digit[lane] = columns[limb * sums.plane() + lane];
        }
        digit += carry;
        carry = (Vector<u64>)((Longs)(digit + (u64{1} << 31)) >> 32);
        add_above<kPrecise>((Longs)(digit - (carry << 32)), value);
    }
    add_above<kPrecise>((Longs)carry, value);
    return {value.high * 0x1p32, value.low * 0x1p32};
}

GPUKM_INLINE DoubleDoubles split(Doubles values) {
    const Doubles scaled = values * (0x1p27 + 1), high = scaled - (scaled - values);
    return {high, values - high};
}

// `mean` has room for whole vectors.
template <class Real>
void mean_of(const Sums& sums, size_t cluster, double* mean) {
    constexpr bool kPrecise = std::is_same_v<Real, double>;
    const DoubleDoubles total = limbs_to_float<kPrecise>(sums, sums.of(cluster) + sums.d, 1);
    const Doubles weight = broadcast<double>(total.high[0]),
                  weight_low = broadcast<double>(total.low[0]);
    const double unit = sums.weight_scale / sums.value_scale;
    for (size_t i = 0; i < sums.d; i += kLanes<double>) {
        const DoubleDoubles sum = limbs_to_float<kPrecise>(sums, sums.of(cluster) + i, sums.d - i);
        Doubles quotient = sum.high / weight;
        if (kPrecise) {  // one Newton step, with Dekker's exact product
            const DoubleDoubles a = split(quotient), b = split(weight);
            const Doubles product = quotient * weight;
            const Doubles error =
                (a.high * b.high - product + a.high * b.low + a.low * b.high) + a.low * b.low;
            quotient += ((sum.high - product - error) + (sum.low - quotient * weight_low)) / weight;
        }
        store(mean + i, quotient * unit);
    }
}

// Moves each centre that has weight to its mean, and notes its squared shift. Returns how many
// have none.
template <class Real>
size_t recenter(const Sums sums, Span clusters, bool spherical, Real* centers, double* shifts) {
    const size_t d = sums.d;
    Buffer<double> mean(round_up(d, kLanes<double>));
    Buffer<Real> target(d);
    size_t empty = 0;
    for (size_t cluster = clusters.first; cluster < clusters.end; cluster++) {
        u64 weight = 0;
        for (size_t limb = 0; limb < sums.count; limb++)
            weight |= sums.of(cluster)[limb * sums.plane() + d];
        empty += !weight;
        if (!weight) continue;
        Real* center = centers + cluster * d;
        mean_of<Real>(sums, cluster, mean.data());
        std::copy_n(mean.data(), d, target.data());
        if (spherical) {
            const double squares = reference_norm(target.data(), d, false),
                         length = std::sqrt(squares);
            if (squares < kZeroRow) {  // rows that cancel give no direction, so their centre stays
                std::copy_n(center, d, target.data());
            } else {
                for (size_t i = 0; i < d; i++) target[i] = target[i] / length;
            }
        }
        shifts[cluster] = reference_distance(center, target.data(), d, false);
        std::copy_n(target.data(), d, center);
    }
    return empty;
}

inline double ordered_total(const double* values, size_t count) {
    return ordered_sum<Term::kPlain, false>(values, values, count);
}

}  // namespace gpukm::GPUKM_ISA
