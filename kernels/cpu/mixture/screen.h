// The float32 screen of backends/mixture/screen.py, with a component in each lane.
#pragma once

#include <algorithm>

#include "common/base.h"
#include "common/simd.h"
#include "mixture/components.h"
#include "mixture/elementary.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kStrip = 8;  // rows in registers

class ComponentScreen {
   public:
    ComponentScreen(const Components& components, size_t most_rows)
        : components_(components),
          width_(round_up(components.d, kGroup)),
          slots_(round_up(components.k, kLanes<float>)),
          rows_(most_rows * width_),
          whitened_(components.shape == kTied ? most_rows * width_ : 0),
          norms_(most_rows),
          squares_(most_rows * slots_) {}

    // Estimates each row's squared distance from every component. `most_rows` is a multiple of
    // kStrip.
    void estimate(Differences& differences, Span span) {
        const size_t count = span.end - span.first, rows = round_up(count, kStrip);
        for (size_t row = 0; row < count; row++) {
            Doubles norm{};
            differences.each(span.first + row, components_.origin,
                             Narrow{components_.scales, components_.d, &rows_[row * width_], norm});
            norms_[row] = sum_lanes(norm);
        }
        if (components_.shape == kTied) whiten(rows);
        for (size_t first = 0; first < slots_; first += kLanes<float>) {
            const float* panel = components_.panels + place_in_groups(first, components_.steps());
            if (components_.shape == kFull) {
                add_triangle(panel, first, rows);
            } else {
                for (size_t row = 0; row < rows; row += kStrip) add_diagonal(panel, first, row);
            }
        }
    }

    // Lists, in ascending order, the components whose responsibility for a row may be above 0.
    // Returns their number.
    GPUKM_INLINE size_t candidates(size_t row, u32* listed) const {
        const float* squares = &squares_[row * slots_];
        const float norm = norms_[row], tolerance = components_.tolerance;
        Floats depth = broadcast(kInfinity);  // minus the highest lower bound; NaN bounds nothing
        for (size_t first = 0; first < slots_; first += kLanes<float>) {
            const Floats most = load(squares + first) * (0.5f + 0.5f * tolerance);
            depth = minimum(most + margin(first, norm) - term(first, 0), depth);
        }
        const Floats threshold = broadcast(-least(depth) - float(kCutoff));
        size_t count = 0;
        for (size_t first = 0; first < slots_; first += kLanes<float>) {
            const Floats capped = minimum(broadcast(0x1p126f), load(squares + first));
            const Floats upper =
                term(first, 0) + margin(first, norm) - capped * (0.5f - 0.5f * tolerance);
            const u32 real = (1u << std::min(kLanes<float>, components_.k - first)) - 1;
            for (u32 lanes = real & ~at_most(upper, threshold); lanes; lanes &= lanes - 1)
                listed[count++] = first + __builtin_ctz(lanes);
        }
        return count;
    }

   private:
    struct Narrow {
        const double* scales;
        size_t d;
        float* to;
        Doubles& norm;

        GPUKM_INLINE void operator()(size_t column, Doubles values) const {
            values *= load_upto(scales + column, d - column);
            norm = multiply_add(values, values, norm);
            const auto narrow = __builtin_convertvector(values, VectorOf<float, kVectorBytes / 2>);
            __builtin_memcpy(to + column, &narrow, sizeof narrow);
        }
    };

    GPUKM_INLINE Floats term(size_t first, size_t which) const {
        return load(components_.terms + place_in_groups(first, 3) + which * kGroup);
    }
    GPUKM_INLINE Floats margin(size_t first, float norm) const {
        return multiply_add(term(first, 2), broadcast(norm), term(first, 1));
    }

    GPUKM_INLINE void add_products(Floats (&sums)[kStrip], Floats factors, const float* x) const {
        GPUKM_UNROLL
        for (size_t i = 0; i < kStrip; i++)
            sums[i] = multiply_add(factors, broadcast(x[i * width_]), sums[i]);
    }

    void whiten(size_t rows) {
        const size_t d = components_.d;
        for (size_t a = 0; a < d; a += kLanes<float>) {
            for (size_t row = 0; row < rows; row += kStrip) {
                Floats z[kStrip] = {};
                for (size_t b = 0; b < std::min(a + kLanes<float>, d); b++) {
                    const Floats factors = load_upto(components_.whitening + b * d + a, d - a);
                    add_products(z, factors, &rows_[row * width_ + b]);
                }
                GPUKM_UNROLL
                for (size_t i = 0; i < kStrip; i++) store(&whitened_[(row + i) * width_ + a], z[i]);
            }
        }
    }

    void add_diagonal(const float* panel, size_t first, size_t row) {
        const float* x = &(components_.shape == kTied ? whitened_ : rows_)[row * width_];
        const size_t d = components_.d, width = width_;
        Floats sums[kStrip] = {};
        for (size_t a = 0; a < d; a++, panel += 2 * kGroup) {
            const Floats biases = load(panel), factors = load(panel + kGroup);
            GPUKM_UNROLL
            for (size_t i = 0; i < kStrip; i++) {
                const Floats z = multiply_add(broadcast(x[i * width + a]), factors, biases);
                sums[i] = multiply_add(z, z, sums[i]);
            }
        }
        GPUKM_UNROLL
        for (size_t i = 0; i < kStrip; i++) store(&squares_[(row + i) * slots_ + first], sums[i]);
    }

    // All the strips of rows use one part of the panel while it is in the cache.
    void add_triangle(const float* panel, size_t first, size_t rows) {
        constexpr size_t kRun = 16;  // entries of z
        for (size_t start = 0; start < components_.d; start += kRun) {
            const size_t end = std::min(start + kRun, components_.d);
            for (size_t row = 0; row < rows; row += kStrip) {
                const float* step = panel + start * (start + 3) / 2 * kGroup;
                float* squares = &squares_[row * slots_ + first];
                Floats sums[kStrip], z[kStrip];
                GPUKM_UNROLL
                for (size_t i = 0; i < kStrip; i++)
                    sums[i] = start ? load(squares + i * slots_) : Floats{};
                for (size_t a = start; a < end; a++) {
                    GPUKM_UNROLL
                    for (size_t i = 0; i < kStrip; i++) z[i] = load(step);
                    step += kGroup;
                    for (size_t b = 0; b <= a; b++, step += kGroup)
                        add_products(z, load(step), &rows_[row * width_ + b]);
                    GPUKM_UNROLL
                    for (size_t i = 0; i < kStrip; i++) sums[i] = multiply_add(z[i], z[i], sums[i]);
                }
                GPUKM_UNROLL
                for (size_t i = 0; i < kStrip; i++) store(squares + i * slots_, sums[i]);
            }
        }
    }

    const Components& components_;
    const size_t width_, slots_;
    Buffer<float> rows_, whitened_, norms_, squares_;
};

}  // namespace gpukm::GPUKM_ISA
