// The 8-bit screen, for dense rows under the squared distance.
//
// Every screen has these two functions, and works in centred units:
//   bound(rows, count, center_tile, tile)
//       Lower bounds from the first kTileRows of `count` rows to those centres. The later rows
//       may be prefetched.
//   upper(r, slot, lower)
//       An upper bound for row r of the last tile, or NaN.
#pragma once

#include <algorithm>

#include "common/base.h"
#include "common/centering.h"
#include "common/centers.h"
#include "common/quantize.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class Int8Screen {
   public:
    static constexpr bool kCoarse = true;

    Int8Screen(const Centers<Real>& centers, const CodedRows& coded)
        : centers_(centers),
          coded_(coded),
          bytes_(code_bytes(centers.d)),
          error_(quantized_error(centers.d)) {}

    // x.c is within |x - x'| |c| + |x'| |c - c'| of the rounded vectors' product x'.c'.
    GPUKM_INLINE void bound(const u32* rows, size_t count, size_t center_tile, Tile& tile) {
        const i8* codes[2 * kTileRows];
        const CodedRows coded = coded_;
        GPUKM_UNROLL
        for (size_t r = 0; r < 2 * kTileRows; r++) {
            const size_t place = rows[std::min(r, count - 1)] - coded.first;
            codes[r] = coded.codes + place * bytes_;
            if (r < kTileRows)
                terms_[r] = coded.terms + place;
            else
                __builtin_prefetch(coded.terms + place);
        }
        count = std::min(count, kTileRows);
        const size_t first = center_tile * kTileLanes, width = centers_.width(center_tile);
        alignas(kCacheLine) TileOf<i32> products;
        Int8Product::multiply(codes, count, &centers_.codes[first * bytes_], width, bytes_,
                              products);

        for (size_t lane = 0; lane < width; lane += kLanes<float>) {
            const size_t slot = first + lane;
            const Floats steps = -2 * load(&centers_.steps[slot]);
            const Floats lengths = -2 * load(&centers_.lengths[slot]);
            const Floats residuals = -2 * load(&centers_.residuals[slot]);
            const Floats squared_lengths = load(&centers_.squared_lengths[slot]);
            const Floats padding = load(&centers_.padding[slot]);
            GPUKM_UNROLL
            for (size_t r = 0; r < kTileRows; r++) {
                if (r == count) break;
                const QuantizedTerms x = *terms_[r];
                const Ints product = load(&products[r][lane]) - Int8Product::kOffset * x.code_sum;
                Floats lower = squared_lengths + x.squared_length;
                lower = multiply_add(broadcast(x.residual), lengths, lower);
                lower = multiply_add(broadcast(x.length + x.residual), residuals, lower);
                lower = multiply_add(__builtin_convertvector(product, Floats) * steps,
                                     broadcast(x.step), lower);
                store(&tile.lower[r][lane], maximum(lower, padding));
            }
        }
    }

    GPUKM_INLINE float upper(size_t r, size_t slot, float lower) const {
        if (lower == -kInfinity) return kInfinity;
        const QuantizedTerms x = *terms_[r];
        const float length = centers_.lengths[slot];
        const float rounding =
            x.residual * length + (x.length + x.residual) * centers_.residuals[slot];
        return lower + 4 * rounding + 3 * error_ * (x.length * x.length + length * length) +
               6 * kTiny;
    }

   private:
    const Centers<Real>& centers_;
    const CodedRows& coded_;
    const size_t bytes_;
    const float error_;
    const QuantizedTerms* terms_[kTileRows];
};

}  // namespace gpukm::GPUKM_ISA
