// Arm's 8-bit matrix instructions, the `OptionalProduct` of the NEON extension.
#pragma once

#include "isa/neon.h"
#include "isa/neon_product.h"

// No compiler flag allows these instructions, so no other code can come to use them. GNU's
// assembler is told of them by a directive, and clang's by an attribute of the enclosing function.
#ifdef __clang__
#define GPUKM_I8MM_DIRECTIVE ""
#define GPUKM_I8MM_FUNCTION __attribute__((target("i8mm"), noinline))
#else
#define GPUKM_I8MM_DIRECTIVE ".arch_extension i8mm\n"
#define GPUKM_I8MM_FUNCTION GPUKM_INLINE
#endif

namespace gpukm::neon {

// `smmla` multiplies eight columns of two rows by those of two lanes, twice the work of `sdot`.
// sums[2 * p + q][v] is a 2 x 2 matrix: the rows from 2 * p on, by the lanes from 4 * v + 2 * q on.
struct MatrixStep {
    static constexpr size_t kGroup = 8;

    template <size_t kVectors>
    static GPUKM_INLINE void add(int32x4_t (&sums)[4][kVectors], const int8x16_t (&rows)[4],
                                 const i8* panel) {
        GPUKM_UNROLL
        for (size_t half = 0; half < 2; half++) {
            const int8x16_t pairs[2] = {halves(rows[0], rows[1], half),
                                        halves(rows[2], rows[3], half)};
            GPUKM_UNROLL
            for (size_t i = 0; i < 2 * kVectors; i++) {
                const int8x16_t lanes = vld1q_s8(panel + half * kGroup * kTileLanes + 16 * i);
                sums[i % 2][i / 2] = smmla(sums[i % 2][i / 2], pairs[0], lanes);
                sums[2 + i % 2][i / 2] = smmla(sums[2 + i % 2][i / 2], pairs[1], lanes);
            }
        }
    }

    template <size_t kVectors>
    static GPUKM_INLINE int32x4_t result(const int32x4_t (&sums)[4][kVectors], size_t r, size_t v) {
        return halves(sums[r / 2 * 2][v], sums[r / 2 * 2 + 1][v], r % 2);
    }

   private:
    // The first or the second half of `a`, and then the same half of `b`.
    template <class V>
    static GPUKM_INLINE V halves(V a, V b, bool second) {
        return (V)(second ? vzip2q_s64((int64x2_t)a, (int64x2_t)b)
                          : vzip1q_s64((int64x2_t)a, (int64x2_t)b));
    }

    // `volatile` keeps it behind the test of the path.
    static GPUKM_INLINE int32x4_t smmla(int32x4_t sums, int8x16_t rows, int8x16_t lanes) {
        asm volatile(GPUKM_I8MM_DIRECTIVE "smmla %0.4s, %1.16b, %2.16b"
                     : "+w"(sums)
                     : "w"(rows), "w"(lanes));
        return sums;
    }
};

struct OptionalProduct : NeonProduct<MatrixStep> {
    static GPUKM_I8MM_FUNCTION void multiply(const i8* const* rows, size_t count, const Code* panel,
                                             size_t width, size_t bytes, TileOf<i32>& out) {
        NeonProduct::multiply(rows, count, panel, width, bytes, out);
    }
};

}  // namespace gpukm::neon
