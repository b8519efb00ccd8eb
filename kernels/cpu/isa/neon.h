// 64-bit Arm with the dot-product instructions. common/simd.h lists what an instruction set
// defines.
#pragma once

#include <arm_neon.h>

#include "isa/neon_product.h"
#include "isa/vectors128.h"

namespace gpukm::neon {

constexpr size_t kVectorRegisters = 32;

GPUKM_INLINE Doubles load_doubles(const float* from) { return vcvt_f64_f32(vld1_f32(from)); }
GPUKM_INLINE Floats load_floats(const double* from) {
    return vcvt_high_f32_f64(vcvt_f32_f64(vld1q_f64(from)), vld1q_f64(from + 2));
}
GPUKM_INLINE Floats load_floats(const Half* from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(unaligned<uint16x4_t>(from)));
}
GPUKM_INLINE Floats load_floats(const i8* from) {
    const int16x8_t shorts = vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(unaligned<i32>(from))));
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(shorts)));
}
GPUKM_INLINE void store_bytes(i8* to, Ints a) {
    const int8x16_t lowest = vqtbl1q_s8((int8x16_t)a, uint8x16_t{0, 4, 8, 12});
    const i32 four = ((Ints)lowest)[0];
    __builtin_memcpy(to, &four, sizeof four);
}
GPUKM_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
GPUKM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
GPUKM_INLINE Floats square_root(Floats a) { return vsqrtq_f32(a); }
GPUKM_INLINE u32 at_most(Floats a, Floats b) {
    return vaddvq_u32(vcleq_f32(a, b) & uint32x4_t{1, 2, 4, 8});
}
GPUKM_INLINE float least(Floats a) { return vminnmvq_f32(a); }

// `sdot` multiplies four columns of four lanes by those of one row, which it picks from a register
// that holds sixteen. sums[row][v] has that row's products with four lanes.
struct DotStep {
    static constexpr size_t kGroup = 4;

    template <size_t kVectors, int kPart = 0>
    static GPUKM_INLINE void add(int32x4_t (&sums)[4][kVectors], const int8x16_t (&rows)[4],
                                 const i8* panel) {
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v++) {
            const int8x16_t lanes = vld1q_s8(panel + kPart * kGroup * kTileLanes + 16 * v);
            GPUKM_UNROLL
            for (size_t r = 0; r < 4; r++)
                sums[r][v] = vdotq_laneq_s32(sums[r][v], lanes, rows[r], kPart);
        }
        if constexpr (kPart < 3) add<kVectors, kPart + 1>(sums, rows, panel);
    }

    template <size_t kVectors>
    static GPUKM_INLINE int32x4_t result(const int32x4_t (&sums)[4][kVectors], size_t r, size_t v) {
        return sums[r][v];
    }
};

using Int8Product = NeonProduct<DotStep>;
using ShortProduct = Int8Product;

}  // namespace gpukm::neon
