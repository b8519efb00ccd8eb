// Listing the indices that pass a test, with no branch on its outcome.
#pragma once

#include <algorithm>
#include <bit>

#include "common/base.h"

namespace gpukm {

// Writes each i of `span` for which wanted(i), and counts them. The outcomes go through a word of
// bits, as a store whose address waits for a test holds up the loads after it.
template <class Test>
GPUKM_INLINE size_t list_where(Span span, u32* list, Test wanted) {
    size_t count = 0;
    for (size_t first = span.first; first < span.end; first += 64) {
        const size_t size = std::min<size_t>(64, span.end - first);
        u8 outcomes[64] = {};
        for (size_t i = 0; i < size; i++) outcomes[i] = wanted(first + i);
        u64 bits = 0;
        GPUKM_UNROLL
        for (size_t i = 0; i < 64; i += 8) {
            u64 bytes;
            __builtin_memcpy(&bytes, outcomes + i, 8);
            bits |= bytes * 0x0102040810204080 >> 56 << i;  // the product gathers their low bits
        }
        for (; bits; bits &= bits - 1) list[count++] = first + std::countr_zero(bits);
    }
    return count;
}

}  // namespace gpukm
