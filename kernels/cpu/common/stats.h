// Summaries that do not depend on the order of the values.
// gpukm/backends/numpy/stats.py is the twin.
#pragma once

#include <array>
#include <bit>
#include <tuple>
#include <utility>

#include "common/base.h"

namespace gpukm::GPUKM_ISA {

// The bits of the largest magnitude, and of the smallest that is not zero (0 if all are zero).
// Magnitudes sort like their bits, with NaN last. Subtracting one wraps zero round to the end.
template <class Bits>
std::pair<u64, u64> extent_of(const void* data, Span span, Bits magnitude) {
    Bits largest = 0, least = ~Bits{0};
    for (size_t i = span.first; i < span.end; i++) {
        Bits bits;
        __builtin_memcpy(&bits, static_cast<const char*>(data) + i * sizeof bits, sizeof bits);
        bits &= magnitude;
        largest = bits > largest ? bits : largest;
        bits -= 1;
        least = bits < least ? bits : least;
    }
    return {largest, Bits(least + 1)};
}

// `span` counts values, not rows.
inline std::pair<u64, u64> extent_bits(const Rows& rows, Span span) {
    switch (rows.type) {
        case Rows::kUint8:
            return extent_of<u8>(rows.data, span, UINT8_MAX);
        case Rows::kFloat16:
            return extent_of<uint16_t>(rows.data, span, INT16_MAX);
        case Rows::kFloat32:
            return extent_of<u32>(rows.data, span, INT32_MAX);
        default:
            return extent_of<u64>(rows.data, span, INT64_MAX);
    }
}

// An integer in units of 2^-1074, the lowest digit first.
using ExactTotal = std::array<u32, 68>;

// The exact sum of fewer than 2^32 finite, non-negative values, each times its weight.
inline ExactTotal exact_total(const double* values, const double* weights, Span span) {
    u64 digits[std::tuple_size_v<ExactTotal>] = {};
    for (size_t i = span.first; i < span.end; i++) {
        const u64 bits = std::bit_cast<u64>(weights ? values[i] * weights[i] : values[i]);
        const u64 exponent = bits >> 52 & 0x7ff, normal = exponent != 0, place = exponent - normal;
        const u64 significand = (bits & ((u64{1} << 52) - 1)) | normal << 52;
        const u64 above = significand >> (32 - place % 32);
        digits[place / 32] += u32(significand << place % 32);
        digits[place / 32 + 1] += u32(above);
        digits[place / 32 + 2] += above >> 32;
    }
    ExactTotal total;
    u64 carry = 0;
    for (size_t place = 0; place < total.size(); place++, carry >>= 32)
        total[place] = carry += digits[place];
    return total;
}

}  // namespace gpukm::GPUKM_ISA
