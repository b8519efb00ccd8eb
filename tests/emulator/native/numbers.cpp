// Conversions that keep subnormals while the processor flushes them, and tensor cores' sums.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "launch.h"

namespace emulator {

double float_to_double(float value) {
    const Word bits = std::bit_cast<Word>(value);
    if (bits & 0x7f800000) return value;
    return (bits & 0x7fffff) * (bits >> 31 ? -0x1p-149 : 0x1p-149);
}

float double_to_float(double value) {
    if (!(std::fabs(value) < 0x1p-126)) return value;
    return std::bit_cast<float>((Word)std::signbit(value) << 31 |
                                (Word)std::rint(std::fabs(value) * 0x1p149));
}

float half_to_float(unsigned short bits) {
    const Word exponent = bits >> 10 & 31, fraction = bits & 1023;
    const Word widened = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    const float magnitude = exponent ? std::bit_cast<float>(widened) : fraction * 0x1p-24f;
    return bits >> 15 ? -magnitude : magnitude;
}

unsigned short float_to_half(float value) {
    const Word sign = std::signbit(value) << 15,
               magnitude = std::bit_cast<Word>(value) & 0x7fffffff;
    if (std::isnan(value)) return 0x7fff;
    if (std::fabs(value) >= 65520) return sign | 0x7c00;
    if (std::fabs(value) < 0x1p-14f) return sign | (Word)std::rint(std::fabs(value) * 0x1p24f);
    return sign | (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
}

// As coarse as the coarsest tensor cores: eight products at a time are aligned to the largest term
// and cut to 25 bits, and their sum is cut to a float.
static float accumulate(float c, const float* a, const float* b) {
    double terms[9] = {c}, largest = std::fabs(c), sum = 0;
    for (int i = 0; i < 8; ++i) {
        terms[i + 1] = (double)a[i] * b[i];
        largest = std::max(largest, std::fabs(terms[i + 1]));
    }
    if (largest == 0) return 0;
    const double power = std::bit_cast<double>(std::bit_cast<Bits>(largest) & 0x7ffull << 52);
    const double unit = power * 0x1p-24, per_unit = 1 / unit;
    for (double term : terms) sum += std::trunc(term * per_unit);
    return std::bit_cast<double>(std::bit_cast<Bits>(sum * unit) >> 29 << 29);
}

Slice::Slice(const void* bytes) {
    memcpy(codes, bytes, sizeof codes);
    for (int i = 0; i < 16; ++i) halves[i] = half_to_float(((const unsigned short*)bytes)[i]);
    is_zero = std::all_of(codes, codes + 32, [](int code) { return code == 0; });
}

Word add_product(Word sum, const Slice& a, const Slice& b, bool integers) {
    if (integers) {
        for (int i = 0; i < 32; ++i) sum += a.codes[i] * b.codes[i];
        return sum;
    }
    if (a.is_zero || b.is_zero) return sum;  // most of a small test's tile is padding
    const float half = accumulate(std::bit_cast<float>(sum), a.halves, b.halves);
    return std::bit_cast<Word>(accumulate(half, a.halves + 8, b.halves + 8));
}

}  // namespace emulator
