// exp and log. backends/mixture/elementary.py is the twin.
#pragma once

#include "common/base.h"
#include "common/simd.h"
#include "common/sums.h"

namespace gpukm::GPUKM_ISA {

using Words = Vector<u64>;

constexpr double kCertain = 0x1p40;  // fixed_point_exp(0)
constexpr double kCutoff = 29;       // fixed_point_exp is 0 from -kCutoff down
constexpr double kLn2High = 0.6931471803691238, kLn2Low = 1.9082149292705877e-10;

GPUKM_INLINE Doubles fixed_point_exp(Doubles gaps) {
    gaps = maximum(gaps, broadcast(-kCutoff));
    const Doubles rounded = gaps * 1.4426950408889634 + kRounder, twos = rounded - kRounder;
    const Doubles rest = (gaps - twos * kLn2High) - twos * kLn2Low;
    double factorial = 39916800;
    Doubles series = broadcast(1 / factorial);
    GPUKM_UNROLL
    for (int power = 11; power > 0; power--) {
        factorial /= power;
        series = series * rest + 1 / factorial;
    }
    const Doubles exponential = (Doubles)((Words)series + ((Words)rounded << 52));
    return (exponential * kCertain + kRounder) - kRounder;
}

// For values of at least 1.
GPUKM_INLINE Doubles log_of(Doubles values) {
    Doubles fractions = (Doubles)((Words)values << 12 >> 12 | u64{1022} << 52);
    Doubles twos =
        (Doubles)((Words)broadcast(kRounder) + ((Words)values >> 52)) - (kRounder + 1022);
    const Words low = (Words)(fractions < 0.7071067811865476);
    fractions += (Doubles)((Words)fractions & low);
    twos -= (Doubles)((Words)broadcast(1.0) & low);
    const Doubles ratio = (fractions - 1) / (fractions + 1), square = ratio * ratio;
    Doubles series = broadcast(2.0 / 21);
    GPUKM_UNROLL
    for (int power = 19; power > 0; power -= 2) series = series * square + 2.0 / power;
    return twos * kLn2High + (twos * kLn2Low + ratio * series);
}

}  // namespace gpukm::GPUKM_ISA
