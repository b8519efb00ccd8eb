// Conversions and comparisons that keep subnormals while the processor flushes them.
#include <bit>
#include <cmath>

#include "runtime.h"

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

float select_unflushed(float a, float b, bool greater) {
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
    const auto rank = [](float value) {
        const int bits = std::bit_cast<int>(value);
        return bits < 0 ? bits ^ 0x7fffffff : bits;
    };
    return (rank(a) > rank(b)) == greater ? a : b;
}

}  // namespace emulator
