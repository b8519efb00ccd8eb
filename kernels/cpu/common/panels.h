// Dense vectors, laid out for the screens in *panels* of 32, one in each SIMD lane. They are a
// k-means fit's centres, or a neighbour search's queries. A vector's index is its *slot*.
#pragma once

#include <algorithm>
#include <mutex>
#include <span>

#include "common/axes.h"
#include "common/base.h"
#include "common/centering.h"
#include "common/quantize.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

// A panel's `QuantizedTerms`, a vector at a time. All but the squared lengths are times -2.
struct alignas(kCacheLine) PanelTerms {
    float steps[kTileLanes], squared_lengths[kTileLanes], lengths[kTileLanes];
    float residuals[kTileLanes], tails[kTileLanes];
};

struct CodedPanels {
    size_t bytes = 0;
    Buffer<Int8Product::Code> codes;
    Buffer<PanelTerms> terms;

    void resize(size_t panels, size_t bytes_each) {
        bytes = bytes_each, codes.resize(panels * kTileLanes * bytes), terms.resize(panels);
    }

    void put(size_t slot, const Codes& from, size_t place, const Centering& centering) {
        const size_t panel = slot / kTileLanes, lane = slot % kTileLanes;
        const auto pack =
            centering.uses_optional_product() ? OptionalProduct::pack : Int8Product::pack;
        pack(from.values + place * bytes, bytes, lane, &codes[panel * kTileLanes * bytes]);
        const QuantizedTerms own = from.terms[place];
        PanelTerms& to = terms[panel];
        to.steps[lane] = -2 * own.step, to.squared_lengths[lane] = own.squared_length;
        to.lengths[lane] = -2 * own.length, to.residuals[lane] = -2 * own.residual;
        to.tails[lane] = -2 * own.tail;
    }
};

template <class Real>
class Panels {
   public:
    const Centering& centering;
    const Screen screen;
    const Measure measure;
    const size_t k, d, count;  // `count` panels hold the k vectors
    Buffer<float> padding;     // [slot]: a floor for its bounds; infinite if the slot is empty

    CodedPanels full, projected;           // kInt8, and kAxes
    Buffer<Int8Product::Code> slot_codes;  // kAxes: [slot, column], for products of single pairs
    Buffer<float> factors;                 // kProduct: [panel, column, lane]
    Buffer<double> norms;                  // kSparse: [slot], the reference distance from zero
    Buffer<Real> screen_norms;  // kSparse: [slot], in centred units, without the dominant columns

    Panels(const Centering& centering, Screen screen, Measure measure, size_t k)
        : centering(centering),
          screen(screen),
          measure(measure),
          k(k),
          d(centering.d),
          count((k + kTileLanes - 1) / kTileLanes),
          padding(count * kTileLanes, kInfinity),
          values_(k * d) {
        std::fill_n(padding.begin(), k, -kInfinity);
        if (screen == kSparse) norms.resize(k), screen_norms.resize(padding.size());
        if (screen == kInt8) full.resize(count, code_bytes(d));
        if (screen == kProduct) factors.resize(padding.size() * (d + 1));
        if (!has_axes()) return;
        projected.resize(count, kAxisCount);
        slot_codes.resize(k * slot_code_stride());
    }

    // A slot's d values. After writing them, call `encode`.
    Real* operator[](size_t slot) { return &values_[slot * d]; }
    const Real* operator[](size_t slot) const { return &values_[slot * d]; }

    // Lays out these ascending slots. Threads may encode different panels at once, but none may be
    // screening.
    void encode(std::span<const u32> slots);

    bool has_axes() const { return screen == kInt8 && centering.axes; }
    double unit() const { return centering.unit(measure); }
    size_t slot_code_stride() const { return round_up(d, kCacheLine); }
    size_t width(size_t panel) const { return std::min(kTileLanes, k - panel * kTileLanes); }

    // The stride between a panel's `columns`. A panel of less than one vector is not padded: its
    // spare lanes then read the next column, and `padding` masks their results.
    size_t stride(size_t panel) const {
        return width(panel) < kLanes<Real> ? width(panel) : round_up(width(panel), kLanes<Real>);
    }

    // [panel][column][lane], times the centring's scale. Made at first use, as most searches by the
    // 8-bit screen never need it.
    const Real* columns() const;

   private:
    void quantize(std::span<const u32> slots);

    Buffer<Real> values_;
    mutable Buffer<Real> columns_;
    mutable bool has_columns_ = false;
    mutable std::mutex first_use_;
};

}  // namespace gpukm::GPUKM_ISA
