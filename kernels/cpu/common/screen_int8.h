// The 8-bit screen, for dense rows under the squared distance. With `kProjected` it is the screen
// on the leading axes: the same product on 64 columns, with one more term in its error.
#pragma once

#include <algorithm>

#include "common/axes.h"
#include "common/base.h"
#include "common/panels.h"
#include "common/quantize.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <bool kProjected>
class Int8Screen {
   public:
    Int8Screen(const CodedPanels& panels, const CodedRows& rows, size_t d)
        : panels_(panels), rows_(rows), error_(quantized_error(d)) {}

    GPUKM_INLINE void bound(const TilePlace& at, size_t width, const float* padding,
                            Tile& tile) const {
        const Codes coded = codes();
        const size_t bytes = kProjected ? kAxisCount : coded.bytes, height = at.height();
        const i8* values[2 * kTileRows];
        const QuantizedTerms* terms[kTileRows];
        GPUKM_UNROLL
        for (size_t r = 0; r < 2 * kTileRows; r++) {
            const size_t place = at.rows[std::min(r, at.count - 1)] - rows_.first;
            values[r] = coded.values + place * bytes;
            if (r < kTileRows)
                terms[r] = coded.terms + place;
            else
                __builtin_prefetch(coded.terms + place);
        }
        alignas(kCacheLine) TileOf<i32> products;
        Int8Product::multiply(values, height, &panels_.codes[at.panel * kTileLanes * bytes], width,
                              bytes, products);

        const PanelTerms& c = panels_.terms[at.panel];
        for (size_t lane = 0; lane < width; lane += kLanes<float>) {
            const Terms<Floats> own{load(c.steps + lane), load(c.squared_lengths + lane),
                                    load(c.lengths + lane), load(c.residuals + lane),
                                    load(c.tails + lane)};
            const Floats floor = load(padding + lane);
            GPUKM_UNROLL
            for (size_t r = 0; r < kTileRows; r++) {
                if (r == height) break;
                const QuantizedTerms& x = *terms[r];
                const Ints product = load(&products[r][lane]) - Int8Product::kOffset * x.code_sum;
                const Floats lower = own.lower(x, __builtin_convertvector(product, Floats));
                store(&tile.lower[r][lane], maximum(lower, floor));
            }
        }
    }

    // One pair's lower bound, from the slot's codes in their plain order.
    GPUKM_INLINE float lower(size_t row, size_t slot, const Int8Product::Code* slot_codes) const {
        const Codes coded = codes();
        const QuantizedTerms& x = coded.terms[row - rows_.first];
        const i32 product = Int8Product::dot(coded.values + (row - rows_.first) * coded.bytes,
                                             slot_codes, coded.bytes);
        return terms_of(slot).lower(x, product - Int8Product::kOffset * x.code_sum);
    }

    GPUKM_INLINE float upper(size_t row, size_t slot, float lower) const {
        if (lower == -kInfinity) return kInfinity;
        const QuantizedTerms& x = codes().terms[row - rows_.first];
        const Terms<float> c = terms_of(slot);
        const float lost =
            x.residual * c.length + (x.length + x.residual) * c.residual + x.tail * c.tail;
        return lower - 2 * lost + 3 * error_ * (x.length * x.length + c.length * c.length / 4) +
               6 * kTiny;
    }

    GPUKM_INLINE void prefetch_row(size_t row) const {
        const Codes coded = codes();
        prefetch(coded.values + (row - rows_.first) * coded.bytes,
                 std::min<size_t>(coded.bytes, 2048));
        __builtin_prefetch(coded.terms + (row - rows_.first));
    }

   private:
    // The `PanelTerms` of one lane, or of a vector of them.
    template <class V>
    struct Terms {
        V step, squared_length, length, residual, tail;

        // x.c is within |x - x'| |c| + |x'| |c - c'| of the rounded vectors' product x'.c', plus
        // the product of the tails.
        GPUKM_INLINE V lower(const QuantizedTerms& x, V product) const {
            V sum = squared_length + x.squared_length;
            sum = add_product(sum, length, x.residual);
            sum = add_product(sum, residual, x.length + x.residual);
            if (kProjected) sum = add_product(sum, tail, x.tail);
            return add_product(sum, product * step, x.step);
        }
    };

    static GPUKM_INLINE float add_product(float sum, float a, float b) { return sum + a * b; }
    static GPUKM_INLINE Floats add_product(Floats sum, Floats a, float b) {
        return multiply_add(a, broadcast(b), sum);
    }

    GPUKM_INLINE Terms<float> terms_of(size_t slot) const {
        const PanelTerms& c = panels_.terms[slot / kTileLanes];
        const size_t lane = slot % kTileLanes;
        return {c.steps[lane], c.squared_lengths[lane], c.lengths[lane], c.residuals[lane],
                c.tails[lane]};
    }

    const Codes& codes() const { return kProjected ? rows_.projected : rows_.full; }

    const CodedPanels& panels_;
    const CodedRows& rows_;
    const float error_;
};

}  // namespace gpukm::GPUKM_ISA
