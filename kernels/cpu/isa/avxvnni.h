// AVX-VNNI, the `OptionalProduct` of the AVX2 extension. One instruction does the work of AVX2's
// three, and cannot saturate, so the codes have all eight bits.
#pragma once

#include "isa/avx2.h"
#include "isa/dot4_product.h"

namespace gpukm::avx2 {

// Assembly needs no compiler flag, so no other code can come to use the instruction, and `volatile`
// keeps it behind the test of the path. Without {vex} it would get AVX-512's encoding.
GPUKM_INLINE Ints vnni_dot4(Ints sum, Ints a, Ints b) {
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

struct OptionalProduct : Dot4Product<Ints, vnni_dot4, kVectorRegisters, 127> {
    // Two instructions can start in each cycle, and take five, so a loop needs ten sums to keep
    // them busy. Three rows against the whole panel have twelve, and just fill the registers.
    static GPUKM_INLINE void multiply(const i8* const* rows, size_t count, const Code* panel,
                                      size_t width, size_t bytes, TileOf<i32>& out) {
        if (width <= kTileLanes - kWidth || count <= 4)
            return Dot4Product::multiply(rows, count, panel, width, bytes, out);
        for (size_t r = 0; r < 6; r += 3) in_registers<3, 4>(rows + r, panel, bytes, out[r]);
        if (count > 6) in_registers<2, 4>(rows + 6, panel, bytes, out[6]);
    }
};

}  // namespace gpukm::avx2
