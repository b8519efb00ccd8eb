// Random bits as a function of position. gpukm/backends/randomness.py is the twin.
#pragma once

#include "common/base.h"

namespace gpukm {

// SplitMix64's output function, of one word or of a vector of them.
template <class Bits>
GPUKM_INLINE Bits mix(Bits bits) {
    bits = (bits ^ bits >> 30) * u64{0xBF58476D1CE4E5B9};
    bits = (bits ^ bits >> 27) * u64{0x94D049BB133111EB};
    return bits ^ bits >> 31;
}
constexpr u64 kGoldenStep = 0x9E3779B97F4A7C15;

// SplitMix64's output `steps + 1` places after `state`.
GPUKM_INLINE u64 advance(u64 state, u64 steps) { return mix(state + (steps + 1) * kGoldenStep); }

}  // namespace gpukm
