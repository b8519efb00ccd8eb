// Laying out the panels.

#include <algorithm>
#include <mutex>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/panels.h"
#include "common/quantize.h"
#include "common/reference.h"
#include "common/screen_product.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
void Panels<Real>::encode(std::span<const u32> slots) {
    if (slots.empty()) return;
    if (screen == kInt8) quantize(slots);
    for (size_t i = 0; screen == kProduct && i < slots.size(); i++) {
        float narrow[kMostProductColumns + 1];
        write_narrow<Real>((*this)[slots[i]], centering, narrow);
        float* to = &factors[slots[i] / kTileLanes * kTileLanes * (d + 1) + slots[i] % kTileLanes];
        for (size_t column = 0; column <= d; column++)
            to[column * kTileLanes] = narrow[column] * (column < d ? -2 : 1);
    }
    for (size_t i = 0; screen == kSparse && i < slots.size(); i++) {
        const Real* values = (*this)[slots[i]];
        double norm = norms[slots[i]] = reference_norm(values, d, measure == kManhattan);
        if (!centering.dominant.empty()) {
            std::vector<Real> rest(values, values + d);
            for (const u32 column : centering.dominant) rest[column] = 0;
            norm = reference_norm(rest.data(), d, measure == kManhattan);
        }
        screen_norms[slots[i]] = norm * unit();
    }
    const std::lock_guard<std::mutex> lock(first_use_);
    has_columns_ = false;
}

template <class Real>
void Panels<Real>::quantize(std::span<const u32> slots) {
    const Rows rows{centering.is_double ? Rows::kFloat64 : Rows::kFloat32, k, d, values_.data()};
    Quantizer quantizer(rows, centering, largest_lane_code(centering));
    const int offset = code_offset(centering);
    const size_t most = std::min(k, kTileLanes);
    Buffer<i8> memory(CodedRows::size(centering, most));
    CodedRows coded(centering, most, memory.data());
    while (!slots.empty()) {
        coded.first = slots[0];
        const auto near =
            slots.first(std::ranges::lower_bound(slots, slots[0] + most) - slots.begin());
        quantizer.run(near, coded);
        for (const size_t slot : near) {
            const size_t place = slot - coded.first, bytes = full.bytes;
            full.put(slot, coded.full, place, centering);
            if (!has_axes()) continue;
            projected.put(slot, coded.projected, place, centering);
            const i8* __restrict from = coded.full.values + place * bytes;
            Int8Product::Code* __restrict to = &slot_codes[slot * slot_code_stride()];
            for (size_t i = 0; i < bytes; i++) to[i] = from[i] + offset;
        }
        slots = slots.subspan(near.size());
    }
}

template <class Real>
const Real* Panels<Real>::columns() const {
    const std::lock_guard<std::mutex> lock(first_use_);
    if (has_columns_) return columns_.data();
    columns_.resize(((count - 1) * kTileLanes + stride(count - 1)) * d + kLanes<float>);
    constexpr size_t kBlock = 64;  // columns, so that the writes stay in L1
    const Real scale = centering.scale;
    for (size_t panel = 0; panel < count; panel++) {
        Real* to = &columns_[panel * kTileLanes * d];
        const size_t step = stride(panel);
        for (size_t first = 0; first < d; first += kBlock) {
            for (size_t lane = 0; lane < width(panel); lane++) {
                const Real* values = (*this)[panel * kTileLanes + lane];
                for (size_t i = first; i < std::min(d, first + kBlock); i++)
                    to[i * step + lane] = values[i] * scale;
            }
        }
    }
    has_columns_ = true;
    return columns_.data();
}

template class Panels<float>;
template class Panels<double>;

}  // namespace gpukm::GPUKM_ISA
