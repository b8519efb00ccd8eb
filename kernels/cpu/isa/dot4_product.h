// The 8-bit product, for instruction sets that have `dot4(sum, a, b)`: each lane of `sum` gains the
// dot product of four unsigned bytes of `a` and four signed bytes of `b`.
//
// A panel is [column / 4][lane][4]. So a vector holds four columns of several lanes, and is
// multiplied by four columns of one row, broadcast.
#pragma once

#include <algorithm>

#include "common/base.h"

namespace gpukm::GPUKM_ISA {

template <class Sums, Sums dot4(Sums, Sums, Sums), size_t kRegisters, int kLargest>
class Dot4Product {
   public:
    using Code = u8;
    static constexpr int kLargestCode = kLargest, kOffset = kLargest + 1;

    static void pack(const i8* codes, size_t bytes, size_t lane, Code* panel) {
        for (size_t i = 0; i < bytes; i += 4) {
            u8 four[4];
            for (size_t j = 0; j < 4; j++) four[j] = codes[i + j] + kOffset;
            __builtin_memcpy(panel + i * kTileLanes + lane * 4, four, 4);
        }
    }

    static GPUKM_INLINE void multiply(const i8* const* rows, size_t count, const Code* panel,
                                      size_t width, size_t bytes, TileOf<i32>& out) {
        for (size_t lane = 0; lane < width; lane += 2 * kWidth) {
            const Code* part = panel + lane * 4;
            if (width - lane <= kWidth) {
                in_registers<8, 1>(rows, part, bytes, &out[0][lane]);
            } else if (count > 4 && kRegisters >= 32) {
                in_registers<8, 2>(rows, part, bytes, &out[0][lane]);
            } else {
                for (size_t r = 0; r < count; r += 4)
                    in_registers<4, 2>(rows + r, part, bytes, &out[r][lane]);
            }
        }
    }

    static GPUKM_INLINE i32 dot(const i8* row, const Code* codes, size_t bytes) {
        Sums even{}, odd{};
        size_t i = 0;
        for (; i + sizeof(Sums) < bytes; i += 2 * sizeof(Sums)) {
            const size_t next = i + sizeof(Sums);
            even = dot4(even, unaligned<Sums>(codes + i), unaligned<Sums>(row + i));
            odd = dot4(odd, unaligned<Sums>(codes + next), unaligned<Sums>(row + next));
        }
        if (i < bytes) even = dot4(even, unaligned<Sums>(codes + i), unaligned<Sums>(row + i));
        return sum_ints(even + odd);
    }

   protected:
    template <class V>
    static GPUKM_INLINE i32 sum_ints(V a) {
        if constexpr (sizeof a == 16) {
            return (a[0] + a[2]) + (a[1] + a[3]);
        } else {
            using Part = VectorOf<i32, sizeof a / 2>;
            return sum_ints(unaligned<Part>(&a) + unaligned<Part>((char*)&a + sizeof(Part)));
        }
    }

    static constexpr size_t kWidth = sizeof(Sums) / sizeof(i32);

    // Adds four columns. The side with fewer vectors stays in registers while the other passes.
    template <size_t kRows, size_t kVectors>
    static GPUKM_INLINE void add_columns(Sums (&sums)[kRows][kVectors], const i8* const* rows,
                                         size_t column, const Code* panel) {
        constexpr bool kHoldsRows = kRows < kVectors;
        constexpr size_t kHeld = std::min(kRows, kVectors);
        Sums held[kHeld];
        GPUKM_UNROLL
        for (size_t i = 0; i < kHeld; i++) held[i] = operand<kHoldsRows>(rows, column, panel, i);
        GPUKM_UNROLL
        for (size_t j = 0; j < kRows + kVectors - kHeld; j++) {
            const Sums passing = operand<!kHoldsRows>(rows, column, panel, j);
            GPUKM_UNROLL
            for (size_t i = 0; i < kHeld; i++) {
                if constexpr (kHoldsRows)
                    sums[i][j] = dot4(sums[i][j], passing, held[i]);
                else
                    sums[j][i] = dot4(sums[j][i], held[i], passing);
            }
        }
    }

    // Row i's four codes in every lane, or the panel's vector i.
    template <bool kOfRows>
    static GPUKM_INLINE Sums operand(const i8* const* rows, size_t column, const Code* panel,
                                     size_t i) {
        return kOfRows ? unaligned<i32>(rows[i] + column) - Sums{}
                       : unaligned<Sums>(panel + i * sizeof(Sums));
    }

    template <size_t kRows, size_t kVectors>
    static GPUKM_INLINE void in_registers(const i8* const* rows, const Code* panel, size_t bytes,
                                          i32* out) {
        Sums sums[kRows][kVectors] = {};
        for (size_t line = 0; line < bytes; line += kCacheLine) {
            GPUKM_UNROLL
            for (size_t r = 0; r < kRows; r++) __builtin_prefetch(rows[kTileRows + r] + line);
            const size_t end = std::min(bytes, line + kCacheLine);
            _Pragma("GCC unroll 1") for (size_t i = line; i < end; i += 16) {
                GPUKM_UNROLL
                for (size_t j = 0; j < 16; j += 4)
                    add_columns(sums, rows, i + j, panel + (i + j) * kTileLanes);
            }
        }
        GPUKM_UNROLL
        for (size_t i = 0; i < kRows * kVectors; i++) {
            const Sums sum = sums[i / kVectors][i % kVectors];
            __builtin_memcpy(out + i / kVectors * kTileLanes + i % kVectors * kWidth, &sum,
                             sizeof sum);
        }
    }
};

}  // namespace gpukm::GPUKM_ISA
