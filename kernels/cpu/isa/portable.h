// Any CPU, through the compiler's 16-byte vectors. common/simd.h lists what an instruction set
// defines.
#pragma once

#include <algorithm>
#include <cmath>

#include "common/base.h"
#include "isa/vectors128.h"

namespace gpukm::portable {

constexpr size_t kVectorRegisters = 16;

GPUKM_INLINE Doubles load_doubles(const float* from) { return Doubles{from[0], from[1]}; }
template <class T>  // double or i8
GPUKM_INLINE Floats load_floats(const T* from) {
    return Floats{(float)from[0], (float)from[1], (float)from[2], (float)from[3]};
}
// For finite values: move the exponent and significand into place, and correct the bias.
GPUKM_INLINE Floats load_floats(const Half* from) {
    const VectorOf<u32, kVectorBytes> bits{from[0].bits, from[1].bits, from[2].bits, from[3].bits};
    return (Floats)((bits & 0x7fff) << 13 | (bits & 0x8000) << 16) * 0x1p112f;
}
GPUKM_INLINE void store_bytes(i8* to, Ints a) {
    for (size_t lane = 0; lane < 4; lane++) to[lane] = a[lane];
}
template <class V>
GPUKM_INLINE V multiply_add(V a, V b, V c) {
    return a * b + c;
}
GPUKM_INLINE Floats square_root(Floats a) {
    return Floats{std::sqrt(a[0]), std::sqrt(a[1]), std::sqrt(a[2]), std::sqrt(a[3])};
}
GPUKM_INLINE u32 at_most(Floats a, Floats b) {
    const Ints bits = (a <= b) & Ints{1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}
GPUKM_INLINE float least(Floats a) {
    return std::min<float>(std::min<float>(a[0], a[2]), std::min<float>(a[1], a[3]));
}

// A panel is [lane][column]. Compilers turn dot products of 16-bit integers into pmaddwd or smlal.
struct Int8Product {
    using Code = int16_t;
    static constexpr int kLargestCode = 127, kOffset = 0;

    static void pack(const i8* codes, size_t bytes, size_t lane, Code* panel) {
        std::copy_n(codes, bytes, panel + lane * bytes);
    }

    static i32 dot(const i8* row, const Code* codes, size_t bytes) {
        i32 sum = 0;
        for (size_t i = 0; i < bytes / 16 * 16; i++) sum += int16_t{row[i]} * codes[i];
        return sum;
    }

    static void multiply(const i8* const* rows, size_t count, const Code* panel, size_t width,
                         size_t bytes, TileOf<i32>& out) {
        constexpr size_t kChunk = 1024;
        for (size_t r = 0; r < count; r += 2) {
            std::fill_n(out[r], kTileLanes, 0), std::fill_n(out[r + 1], kTileLanes, 0);
            for (size_t first = 0; first < bytes; first += kChunk) {
                const size_t size = std::min(kChunk, bytes - first) / 16 * 16;
                int16_t x[2][kChunk];
                for (size_t j = 0; j < 2; j++) {
                    std::copy_n(rows[r + j] + first, size, x[j]);
                    prefetch(rows[kTileRows + r + j] + first, size);
                }
                for (size_t lane = 0; lane < width; lane += 4) {
                    const Code* c = panel + lane * bytes + first;
                    i32 sums[2][4] = {};
                    for (size_t i = 0; i < size; i++) {
                        GPUKM_UNROLL
                        for (size_t j = 0; j < 8; j++)
                            sums[j / 4][j % 4] += x[j / 4][i] * c[j % 4 * bytes + i];
                    }
                    GPUKM_UNROLL
                    for (size_t j = 0; j < 8; j++)
                        out[r + j / 4][lane + j % 4] += sums[j / 4][j % 4];
                }
            }
        }
    }
};
using ShortProduct = Int8Product;

}  // namespace gpukm::portable
