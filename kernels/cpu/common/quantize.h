// A row or centre as 8-bit codes times a step, with the norms that bound what the rounding loses.
// docs/design.md, "The 8-bit bound", has the proof.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/base.h"
#include "common/centering.h"
#include "common/rows.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kMostCodedColumns = 1 << 16;  // so that a product fits in 32 bits
constexpr float kLargestNorm = 0x1p80f;        // longer vectors are not quantised, and get no bound

struct QuantizedTerms {
    float step;
    float squared_length;  // a lower bound on it, or minus infinity
    float length;          // an upper bound on it
    float residual;        // an upper bound on the distance from codes * step
    i32 code_sum;
};

constexpr size_t code_bytes(size_t d) { return round_up(d, 16); }

// The proof's epsilon: this times the sum of the two squared lengths covers every float rounding.
constexpr float quantized_error(size_t d) { return (d + 128) * 0x1.04p-24f; }

template <class Real>
class Quantizer {
   public:
    Quantizer(const Centering<Real>& centering, size_t d)
        : centering_(centering), d_(d), centered_(round_up(d, kLanes<float>)) {}

    // Writes code_bytes(d) codes from -`largest` to `largest`, the spare ones zero.
    QuantizedTerms operator()(const Real* x, int largest, i8* codes) {
        const size_t d = d_, padded = centered_.size();
        const Real *origin = centering_.origin.data(), scale = centering_.scale;
        Real* centered = centered_.data();
        Floats squares{}, most{};
        for (size_t first = 0; first < d; first += kLanes<float>) {
            GPUKM_UNROLL
            for (size_t part = 0; part < kLanes<float>; part += kLanes<Real>) {
                const size_t i = std::min(first + part, d);
                store(centered + first + part,
                      (load_upto(x + i, d - i) - load(origin + first + part)) * scale);
            }
            const Floats values = load_floats(centered + first);
            squares = multiply_add(values, values, squares);
            most = maximum(absolute(values), most);
        }
        const float norm = sum_lanes(squares), size = -least(-most);
        if (!(norm < kLargestNorm)) {
            std::fill_n(codes, code_bytes(d), 0);
            return {0, -kInfinity, 0, 0, 0};
        }

        const bool coded = size > 0x1p-60f;
        const float step = coded ? size / largest : 0, inverse = coded ? largest / size : 0;
        // Adding it leaves the nearest integer in the low bits.
        constexpr float kFloatRounder = 0x1.8p23f;
        Floats lost{};
        Ints code_sums{};
        for (size_t i = 0; i < padded; i += kLanes<float>) {
            const Floats values = load_floats(centered + i);
            const Floats shifted =
                multiply_add(values, broadcast(inverse), broadcast(kFloatRounder));
            const Ints integers = (Ints)shifted - std::bit_cast<i32>(kFloatRounder);
            const Floats error = multiply_add(shifted - kFloatRounder, broadcast(-step), values);
            lost = multiply_add(error, error, lost);
            code_sums += integers;
            store_bytes(codes + i, integers);
        }
        if constexpr (kLanes<float> < 16) std::fill(codes + padded, codes + code_bytes(d), 0);
        const float error = quantized_error(d);
        return {step, norm * (1 - error) - kTiny, std::sqrt(norm) * (1 + error),
                std::sqrt(sum_lanes(lost)) * (1 + error),
                (i32)sum_lanes(__builtin_convertvector(code_sums, Floats))};  // below 2^23: exact
    }

   private:
    const Centering<Real>& centering_;
    const size_t d_;
    Buffer<Real> centered_;
};

// The 8-bit copy of the rows from `first` on.
struct CodedRows {
    i8* codes = nullptr;              // [row, code_bytes(d)]
    QuantizedTerms* terms = nullptr;  // [row]
    size_t first = 0;
};

template <class Real>
void quantize_rows(const Rows& rows, Span span, const Centering<Real>& centering, CodedRows to) {
    RowReader<Real> reader(rows);
    Quantizer<Real> quantize(centering, rows.d);
    for (size_t row = span.first; row < span.end; row++) {
        const size_t place = row - to.first;
        to.terms[place] = quantize(reader[row], 127, to.codes + place * code_bytes(rows.d));
    }
}

}  // namespace gpukm::GPUKM_ISA
