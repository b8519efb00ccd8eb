// The 8-bit product on NEON, of signed codes. Four rows meet up to 16 lanes, 16 columns at a time.
//
// A panel is [column / kGroup][lane][kGroup]. `Step` has that constant, and two functions:
//   add(sums, rows, panel)   adds the products of 16 columns to the sums, in any arrangement
//   result(sums, r, v)       row r's products with the lanes from 4 * v on
#pragma once

#include <arm_neon.h>

#include <algorithm>

#include "common/base.h"

namespace gpukm::neon {

template <class Step>
class NeonProduct {
   public:
    using Code = i8;
    static constexpr int kLargestCode = 127, kOffset = 0;

    static void pack(const i8* codes, size_t bytes, size_t lane, Code* panel) {
        for (size_t i = 0; i < bytes; i += Step::kGroup)
            __builtin_memcpy(panel + i * kTileLanes + lane * Step::kGroup, codes + i, Step::kGroup);
    }

    static GPUKM_INLINE void multiply(const i8* const* rows, size_t count, const Code* panel,
                                      size_t width, size_t bytes, TileOf<i32>& out) {
        for (size_t lane = 0; lane < width; lane += 16) {
            const Code* part = panel + lane * Step::kGroup;
            for (size_t r = 0; r < count; r += 4)
                width - lane <= 8 ? in_registers<2>(rows + r, part, bytes, out + r, lane)
                                  : in_registers<4>(rows + r, part, bytes, out + r, lane);
        }
    }

    static GPUKM_INLINE i32 dot(const i8* row, const Code* codes, size_t bytes) {
        int32x4_t sums[4] = {};
        size_t i = 0;
        for (; i + 64 <= bytes; i += 64) {
            GPUKM_UNROLL
            for (size_t v = 0; v < 4; v++)
                sums[v] =
                    vdotq_s32(sums[v], vld1q_s8(row + i + 16 * v), vld1q_s8(codes + i + 16 * v));
        }
        for (; i < bytes; i += 16)
            sums[0] = vdotq_s32(sums[0], vld1q_s8(row + i), vld1q_s8(codes + i));
        return vaddvq_s32((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }

   private:
    template <size_t kVectors>
    static GPUKM_INLINE void in_registers(const i8* const* rows, const Code* panel, size_t bytes,
                                          i32 (*out)[kTileLanes], size_t lane) {
        int32x4_t sums[4][kVectors] = {};
        for (size_t line = 0; line < bytes; line += kCacheLine) {
            GPUKM_UNROLL
            for (size_t r = 0; r < 4; r++) __builtin_prefetch(rows[kTileRows + r] + line);
            const size_t end = std::min(bytes, line + kCacheLine);
            _Pragma("GCC unroll 1") for (size_t i = line; i < end; i += 16) {
                const int8x16_t columns[4] = {vld1q_s8(rows[0] + i), vld1q_s8(rows[1] + i),
                                              vld1q_s8(rows[2] + i), vld1q_s8(rows[3] + i)};
                Step::add(sums, columns, panel + i * kTileLanes);
            }
        }
        GPUKM_UNROLL
        for (size_t i = 0; i < 4 * kVectors; i++) {
            const size_t r = i / kVectors, v = i % kVectors;
            vst1q_s32(&out[r][lane + 4 * v], Step::result(sums, r, v));
        }
    }
};

}  // namespace gpukm::neon
