// exp and log from basic arithmetic in a fixed order, because libraries' versions differ in the
// last bit. gpukm/backends/mixture/elementary.py gives the same bits.
#include "common/common.cuh"

constexpr double FIXED_ONE = 0x1p40;  // 1.0 in the format of fixed_point_exp
constexpr double CUTOFF = 29;         // fixed_point_exp(gap) is 0 for gap <= -CUTOFF
constexpr double ROUNDER = 0x1.8p52;  // x + ROUNDER has round(x) in the low bits of its significand
constexpr double LN2_HIGH = 0.6931471803691238, LN2_LOW = 1.9082149292705877e-10;

__device__ inline u64 bits_of(double value) { return __double_as_longlong(value); }

// round(exp(gap) * 2^40), for gap <= 0. It writes gap = twos * ln 2 + rest, and takes exp(rest)
// from its Taylor series.
__device__ inline u64 fixed_point_exp(double gap) {
    gap = max(gap, -CUTOFF);
    const double rounded = add(multiply(gap, 1.4426950408889634), ROUNDER);
    const double twos = add(rounded, -ROUNDER);
    const double rest = add(add(gap, multiply(twos, -LN2_HIGH)), multiply(twos, -LN2_LOW));
    int factorial = 39916800;
    double series = 1.0 / factorial;
#pragma unroll
    for (int power = 11; power > 0; --power) {
        factorial /= power;
        series = add(multiply(series, rest), 1.0 / factorial);
    }
    const double exponential = __longlong_as_double(bits_of(series) + (bits_of(rounded) << 52));
    return bits_of(add(multiply(exponential, FIXED_ONE), ROUNDER)) - bits_of(ROUNDER);
}

// log(value), for value >= 1. It writes value = fraction * 2^twos with the fraction near 1, and
// takes log(fraction) = 2 artanh((fraction - 1) / (fraction + 1)) from its series.
__device__ inline double log_of(double value) {
    double fraction = __longlong_as_double(bits_of(value) << 12 >> 12 | 1022ull << 52);
    double twos = (int)(bits_of(value) >> 52) - 1022;
    if (fraction < 0.7071067811865476) fraction = add(fraction, fraction), twos -= 1;
    const double ratio = add(fraction, -1) / add(fraction, 1);
    double series = 2.0 / 21;
#pragma unroll
    for (int power = 19; power > 0; power -= 2) {
        series = add(multiply(series, square(ratio)), 2.0 / power);
    }
    return add(multiply(twos, LN2_HIGH), add(multiply(twos, LN2_LOW), multiply(ratio, series)));
}
