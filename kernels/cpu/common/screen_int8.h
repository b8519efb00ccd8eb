// The 8-bit screen, for dense rows under the squared distance. With `kProjected` it is the screen
// on the leading axes: the same product on 64 columns, with one more term in its error.
#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "common/axes.h"
#include "common/base.h"
#include "common/centering.h"
#include "common/panels.h"
#include "common/quantize.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <bool kProjected>
class Int8Screen {
   public:
    Int8Screen(const CodedPanels& panels, const CodedRows& rows, const Centering& centering)
        : panels_(panels),
          rows_(rows),
          centering_(centering),
          error_(quantized_error(centering.d)) {}

    GPUKM_INLINE void bound(const TilePlace& at, size_t width, const float* padding,
                            Tile& tile) const {
        if constexpr (!kProjected)
            if (is_chunked(centering_)) return bound_by<ChunkedProduct>(at, width, padding, tile);
        using Usual = std::conditional_t<kProjected, ShortProduct, Int8Product>;
        centering_.uses_optional_product() ? bound_by<OptionalProduct>(at, width, padding, tile)
                                           : bound_by<Usual>(at, width, padding, tile);
    }

    // One pair's lower bound, from the slot's codes in their plain order.
    GPUKM_INLINE float lower(size_t row, size_t slot, const Int8Product::Code* slot_codes) const {
        const Codes coded = codes();
        const QuantizedTerms& x = coded.terms[row - rows_.first];
        const i8* values = coded.values + (row - rows_.first) * coded.bytes;
        const i32 product = centering_.uses_optional_product()
                                ? OptionalProduct::dot(values, slot_codes, coded.bytes)
                                : Int8Product::dot(values, slot_codes, coded.bytes);
        return terms_of(slot).lower(x, product - x.offset);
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

    // Bounds the row's distance to b minus that to a. Only the row is rounded to 8 bits, and its
    // error meets a - b, which is short if the two are near. So this settles most near ties
    // without reading the row itself, which is four times as long and seldom in a cache.
    template <class Real>
    GPUKM_INLINE Interval difference(size_t row, const Panels<Real>& panels, size_t a,
                                     size_t b) const {
        const QuantizedTerms x = codes().terms[row - rows_.first];
        const Terms<float> one = terms_of(a), other = terms_of(b);
        if (x.squared_length + one.squared_length + other.squared_length == -kInfinity)
            return {-kInfinity, kInfinity};
        const i8* values = codes().values + (row - rows_.first) * codes().bytes;
        const Real *first = panels[a], *second = panels[b];
        const CenteredReader<Real> centered(panels.centering);
        Floats sums{}, squares{};
        for (size_t i = 0, d = panels.d; i < d; i += kLanes<float>) {
            const Floats u = centered(first, i), v = centered(second, i), apart = u - v;
            sums = multiply_add(apart, add_product(-(u + v), load_floats(values + i), 2 * x.step),
                                sums);
            squares = multiply_add(apart, apart, squares);
        }
        const float lengths =
            x.length * x.length + (one.length * one.length + other.length * other.length) / 4;
        const float error =
            2 * x.residual * std::sqrt(sum_lanes(squares)) + 12 * error_ * lengths + 6 * kTiny;
        return {sum_lanes(sums) - error, sum_lanes(sums) + error};
    }

    GPUKM_INLINE void prefetch_row(size_t row) const {
        const Codes coded = codes();
        prefetch(coded.values + (row - rows_.first) * coded.bytes,
                 std::min<size_t>(coded.bytes, 2048));
        __builtin_prefetch(coded.terms + (row - rows_.first));
    }

   private:
    // Out of line, so that it is compiled once for both types of centres.
    template <class Product>
    [[gnu::noinline]] void bound_by(const TilePlace& at, size_t width, const float* padding,
                                    Tile& tile) const {
        const Codes coded = codes();
        const size_t bytes = kProjected ? kAxisCount : coded.bytes, first = rows_.first;
        const i8* values[2 * kTileRows];
        const QuantizedTerms* terms[kTileRows];
        GPUKM_UNROLL
        for (size_t r = 0; r < 2 * kTileRows; r++) {
            const size_t place = at.rows[std::min(r, at.count - 1)] - first;
            values[r] = coded.values + place * bytes;
            if (r < kTileRows)
                terms[r] = coded.terms + place;
            else
                __builtin_prefetch(coded.terms + place);
        }
        alignas(kCacheLine) TileOf<i32> products;
        Product::multiply(values, at.height(), &panels_.codes[at.panel * kTileLanes * bytes], width,
                          bytes, products);
        if (width == kTileLanes && at.count >= kTileRows) {
            constexpr size_t kVectors = kVectorRegisters / 16;
            for (size_t lane = 0; lane < kTileLanes; lane += kVectors * kLanes<float>)
                finish<Product, kVectors, false>(products, terms, kTileRows, at.panel, lane,
                                                 nullptr, tile);
        } else {
            for (size_t lane = 0; lane < width; lane += kLanes<float>)
                finish<Product, 1, true>(products, terms, at.height(), at.panel, lane, padding,
                                         tile);
        }
    }

    template <class Product>
    static GPUKM_INLINE Ints without_offset(Ints sums, i32 offset) {
        if constexpr (kSumsHalves<Product>)
            return Product::without_offset(sums, offset);
        else
            return sums - offset;
    }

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

    // Turns products into bounds. A full panel needs no `padding`.
    template <class Product, size_t kVectors, bool kPadded>
    GPUKM_INLINE void finish(const TileOf<i32>& products, const QuantizedTerms* const* rows,
                             size_t height, size_t panel, size_t lane, const float* padding,
                             Tile& tile) const {
        const PanelTerms& c = panels_.terms[panel];
        Terms<Floats> lanes[kVectors];
        for (size_t v = 0, i = lane; v < kVectors; v++, i += kLanes<float>)
            lanes[v] = {load(c.steps + i), load(c.squared_lengths + i), load(c.lengths + i),
                        load(c.residuals + i), load(c.tails + i)};
        GPUKM_UNROLL
        for (size_t r = 0; r < kTileRows; r++) {
            if (r == height) break;
            const QuantizedTerms x = *rows[r];
            GPUKM_UNROLL
            for (size_t v = 0; v < kVectors; v++) {
                const size_t i = lane + v * kLanes<float>;
                const Ints product = without_offset<Product>(load(&products[r][i]), x.offset);
                const Floats lower = lanes[v].lower(x, __builtin_convertvector(product, Floats));
                store(&tile.lower[r][i], kPadded ? maximum(lower, load(padding + i)) : lower);
            }
        }
    }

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
    const Centering& centering_;
    const float error_;
};

}  // namespace gpukm::GPUKM_ISA
