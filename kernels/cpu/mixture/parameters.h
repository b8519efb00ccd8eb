// What is computed once an iteration, for each entry of a covariance: its value from the integer
// moments, and its place in the screen's panels.
#pragma once

#include <algorithm>

#include "common/base.h"
#include "common/simd.h"
#include "mixture/components.h"

namespace gpukm::GPUKM_ISA {

// The sum whose limbs are `stride` apart. Carrying leaves each limb at most half its base, so that
// none cancels another.
inline double as_float(const u64* limbs, size_t stride, size_t count, size_t limb_bits) {
    i64 digits[kMostLimbs], carry = 0;
    for (size_t limb = 0; limb < count; limb++) {
        const u64 whole = limbs[limb * stride] + carry;
        carry = i64(whole + (u64{1} << (limb_bits - 1))) >> limb_bits;
        digits[limb] = whole - (u64(carry) << limb_bits);
    }
    double total = carry;
    for (size_t limb = count; limb--;) total = total * double(u64{1} << limb_bits) + digits[limb];
    return total;
}

// The given rows of one owner's d x d covariance up to the diagonal, and their mirror image.
inline void covariance_rows(const Moments& moments, size_t owner, double count, const double* shift,
                            Span rows, double* covariance) {
    const size_t d = moments.d, stride = moments.owners() * moments.entries();
    const double unit = 1 / moments.scale;  // a power of 2
    for (size_t a = rows.first; a < rows.end; a++) {
        const u64* sums = moments.seconds + owner * moments.entries() + a * (a + 1) / 2;
        for (size_t b = 0; b <= a; b++) {
            const double sum = as_float(sums + b, stride, moments.limbs, moments.limb_bits);
            covariance[a * d + b] = sum / count * unit * unit - shift[a] * shift[b];
        }
    }
    for (size_t b = 0; b < rows.end; b++) {
        for (size_t a = std::max(rows.first, b + 1); a < rows.end; a++)
            covariance[b * d + a] = covariance[a * d + b];
    }
}

// `full_panels` of backends/mixture/screen.py. `squares` is k x d: the squared norm of each column
// of each scaled factor.
struct FullPanels {
    size_t k, d;
    const double *centred, *factors, *scales;
    float* panels;
    double* squares;

    // The steps that give some entries of z, for one group of components.
    void fill(size_t group, Span entries) const {
        const size_t first = group * kGroup, components = std::min(kGroup, k - first);
        for (size_t a = entries.first; a < entries.end; a += kLanes<double>) {
            const size_t count = std::min(kLanes<double>, entries.end - a);
            const auto step = [&](size_t i, size_t place) {
                return panels +
                       (group * d * (d + 3) / 2 + (a + i) * (a + i + 3) / 2 + place) * kGroup;
            };
            Doubles biases[kGroup] = {}, norms[kGroup] = {};
            for (size_t b = 0; b < a + count; b++) {
                for (size_t j = 0; j < components; j++) {
                    const size_t row = (first + j) * d + b;
                    const Doubles scaled = load_upto(factors + row * d + a, count) / scales[b];
                    biases[j] -= scaled * centred[row], norms[j] += scaled * scaled;
                    for (size_t i = std::max(a, b) - a; i < count; i++)
                        step(i, 1 + b)[j] = scaled[i];
                }
            }
            for (size_t j = 0; j < components; j++) {
                for (size_t i = 0; i < count; i++)
                    step(i, 0)[j] = biases[j][i], squares[(first + j) * d + a + i] = norms[j][i];
            }
        }
    }
};

}  // namespace gpukm::GPUKM_ISA
