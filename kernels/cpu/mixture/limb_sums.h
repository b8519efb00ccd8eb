// Rounding float64 terms to integers, and adding them up in limbs.
#pragma once

#include <bit>

#include "common/base.h"
#include "common/simd.h"
#include "mixture/components.h"
#include "mixture/elementary.h"

namespace gpukm::GPUKM_ISA {

GPUKM_INLINE void add_lanes(u64* sums, Words digits, size_t left) {
    if (left >= kLanes<u64>) return store(sums, load(sums) + digits);
    GPUKM_UNROLL
    for (size_t lane = 0; lane < kLanes<u64> - 1; lane++)
        if (lane < left) sums[lane] += digits[lane];
}

// A vector of sums in limbs, in registers. kLimbs is 0 for any number of limbs.
//
// Adding a limb's rounder to a term leaves the term's digit in the low bits. Those raw bits are
// summed as integers, and the rounders' own bits are subtracted once, at the start.
template <size_t kLimbs, bool kRepeated>
struct LimbSums {
    const size_t limbs;
    const double* const rounders;
    Words digits[kLimbs ? kLimbs : kMostLimbs];

    GPUKM_INLINE LimbSums(const Moments& moments, const double* rounders, u64 terms)
        : limbs(kLimbs ? kLimbs : moments.limbs), rounders(rounders) {
        for (size_t limb = 0; limb < limbs; limb++)
            digits[limb] = Words{} - std::bit_cast<u64>(rounders[limb]) * terms;
    }

    GPUKM_INLINE void add(Doubles term, u64 repeats) {
        for (size_t limb = limbs - 1; limb > 1; limb--) {
            const Doubles rounded = term + rounders[limb];
            add_digit(limb, rounded, repeats);
            term -= rounded - rounders[limb];
        }
        // The last rounder goes in with the subtraction, which is exact and saves an addition.
        const Doubles rounded = term + rounders[1];
        add_digit(1, rounded, repeats);
        add_digit(0, term - (rounded - (rounders[1] + rounders[0])), repeats);
    }

    // Adds the first `left` lanes to sums whose limbs are `stride` apart.
    GPUKM_INLINE void add_to(u64* sums, size_t stride, size_t left) const {
        for (size_t limb = 0; limb < limbs; limb++)
            add_lanes(sums + limb * stride, digits[limb], left);
    }

    GPUKM_INLINE void add_digit(size_t limb, Doubles rounded, u64 repeats) {
        digits[limb] += kRepeated ? (Words)rounded * repeats : (Words)rounded;
    }
};

constexpr double kSmallTerm = 0x1.fp50;  // one rounder can round a term below this

// The same for a few small terms, which need no splitting: only their total is split into limbs.
// The limbs may differ from those of LimbSums, but not the number that they make.
struct SmallSums {
    const size_t limb_bits;
    const double rounder;
    Words total;

    GPUKM_INLINE SmallSums(const Moments& moments, const double* rounders, u64 terms)
        : limb_bits(moments.limb_bits),
          rounder(rounders[0]),
          total(Words{} - std::bit_cast<u64>(rounder) * terms) {}

    GPUKM_INLINE void add(Doubles term, u64) { total += (Words)(term + rounder); }

    GPUKM_INLINE void add_to(u64* sums, size_t stride, size_t left) const {
        constexpr u64 kOffset = u64{1} << 62;  // as AVX2 cannot shift a negative number
        const u64 half = u64{1} << (limb_bits - 1);
        const Words high = ((total + (kOffset + half)) >> limb_bits) - (kOffset >> limb_bits);
        add_lanes(sums, total - (high << limb_bits), left);
        add_lanes(sums + stride, high, left);
    }
};

}  // namespace gpukm::GPUKM_ISA
