// Centring, projecting and rounding rows to 8 bits.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "common/axes.h"
#include "common/base.h"
#include "common/centering.h"
#include "common/quantize.h"
#include "common/rows.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

// A vector's sum of squares, and its largest magnitude.
struct Magnitude {
    Floats squares{}, most{};

    GPUKM_INLINE void add(Floats values) {
        squares = multiply_add(values, values, squares);
        most = maximum(absolute(values), most);
    }
};

// Writes (x - origin) * scale, and zeros up to a multiple of 16 columns.
template <class Real>
GPUKM_INLINE Magnitude center_row(const Real* x, const Centering& centering, float* to) {
    const CenteredReader<Real> centered(centering);
    Magnitude magnitude;
    for (size_t first = 0; first < centering.d; first += kLanes<float>) {
        const Floats values = centered(x, first);
        store(to + first, values);
        magnitude.add(values);
    }
    return magnitude;
}

GPUKM_INLINE QuantizedTerms quantize(const float* x, size_t count, const Magnitude& magnitude,
                                     int largest, int offset, float error, i8* codes) {
    const float norm = sum_lanes(magnitude.squares), size = -least(-magnitude.most);
    if (!(norm < kLargestNorm)) {
        std::fill_n(codes, count, 0);
        return {0, -kInfinity, 0, 0, 0, 0};
    }
    const bool coded = size > 0x1p-60f;
    const float step = coded ? size / largest : 0, inverse = coded ? largest / size : 0;
    constexpr float kFloatRounder =
        0x1.8p23f;  // adding it leaves the nearest integer in the low bits
    Floats lost{};
    Ints code_sums{};
    for (size_t i = 0; i < count; i += kLanes<float>) {
        const Floats values = load(x + i);
        const Floats shifted = multiply_add(values, broadcast(inverse), broadcast(kFloatRounder));
        const Ints integers = (Ints)shifted - std::bit_cast<i32>(kFloatRounder);
        const Floats rest = multiply_add(shifted - kFloatRounder, broadcast(-step), values);
        lost = multiply_add(rest, rest, lost);
        code_sums += integers;
        store_bytes(codes + i, integers);
    }
    const i32 code_sum = sum_lanes(__builtin_convertvector(code_sums, Floats));  // < 2^23, so exact
    return {step,
            norm * (1 - error) - kTiny,
            std::sqrt(norm) * (1 + error),
            std::sqrt(sum_lanes(lost)) * (1 + error),
            0,
            offset * code_sum};
}

// Raises the largest magnitude, and so the step, until each half of each 64 codes keeps to the
// product's `longest_half`.
template <class Product>
GPUKM_INLINE void shorten_halves(const float* x, size_t count, int largest, Magnitude& magnitude) {
    if constexpr (kSumsHalves<Product>) {
        float longest = 0;
        for (size_t first = 0; first < count; first += 64) {
            Floats squares{};
            for (size_t i = first; i < std::min(first + 64, count); i += kLanes<float>)
                squares = multiply_add(load(x + i), load(x + i), squares);
            float halves[2] = {};
            GPUKM_UNROLL
            for (size_t lane = 0; lane < kLanes<float>; lane++)
                halves[lane / 2 % 2] += squares[lane];
            longest = std::max({longest, halves[0], halves[1]});
        }
        // Rounding 32 codes lengthens them by less than 2.83, which leaves room for the error here.
        const float step = std::sqrt(longest) / float(Product::longest_half(largest) - 3);
        magnitude.most = maximum(magnitude.most, broadcast(step * largest));
    }
}

// The codes are the projection's, but the lengths remain those of the `whole` row.
template <class Product>
QuantizedTerms quantize_projection(const float* projected, const QuantizedTerms& whole, int largest,
                                   int offset, float error, i8* codes) {
    Magnitude magnitude;
    for (size_t i = 0; i < kAxisCount; i += kLanes<float>) magnitude.add(load(projected + i));
    shorten_halves<Product>(projected, kAxisCount, largest, magnitude);
    QuantizedTerms terms =
        quantize(projected, kAxisCount, magnitude, largest, offset, error, codes);
    if constexpr (kSumsHalves<Product>) {
        i32 sums[2] = {};
        for (size_t i = 0; i < kAxisCount; i++) sums[i / 2 % 2] += codes[i];
        terms.offset = Product::offset(sums[0], sums[1]);
    }
    if (std::min(terms.squared_length, whole.squared_length) == -kInfinity)
        return {0, -kInfinity, 0, 0, 0, 0};
    // Each of the 64 values errs by at most `error` times the row's length.
    const double length = whole.length, blur = 8 * error * length;
    const double head = std::max(std::sqrt(std::max<double>(terms.squared_length, 0)) - blur, 0.0);
    terms.tail = std::sqrt(std::max(length * length - head * head, 0.0)) * (1 + kRoundingSlack);
    terms.residual = (terms.residual + blur) * (1 + kRoundingSlack);
    terms.squared_length = whole.squared_length, terms.length = whole.length;
    return terms;
}

template <class Real>
void Quantizer::run_as(std::span<const u32> rows, const CodedRows& to) {
    RowReader<Real> reader(rows_);
    const float error = quantized_error(rows_.d);
    const int offset = code_offset(centering_);
    const auto code_projection = centering_.uses_optional_product()
                                     ? quantize_projection<OptionalProduct>
                                     : quantize_projection<ShortProduct>;
    const size_t step = centered_.size() / stride_;
    for (size_t first = 0; first < rows.size(); first += step) {
        const size_t count = std::min(step, rows.size() - first);
        for (size_t r = 0; r < count; r++) {
            const size_t row = rows[first + r], place = row - to.first;
            float* centered = &centered_[r * stride_];
            Magnitude magnitude = center_row(reader[row], centering_, centered);
            if (is_chunked(centering_))
                shorten_halves<ChunkedProduct>(centered, stride_, largest_, magnitude);
            to.full.terms[place] = quantize(centered, stride_, magnitude, largest_, offset, error,
                                            to.full.values + place * stride_);
        }
        if (!centering_.axes) continue;
        alignas(kCacheLine) float projected[Axes::kRows][kAxisCount];
        centering_.axes->project(centered_.data(), count, stride_, projected);
        for (size_t r = 0; r < count; r++) {
            const size_t place = rows[first + r] - to.first;
            to.projected.terms[place] =
                code_projection(projected[r], to.full.terms[place], largest_, offset, error,
                                to.projected.values + place * kAxisCount);
        }
    }
}

void Quantizer::run(std::span<const u32> rows, const CodedRows& to) {
    centering_.is_double ? run_as<double>(rows, to) : run_as<float>(rows, to);
}

void Quantizer::run(Span span, const CodedRows& to) {
    u32 rows[40 * Axes::kRows];
    for (size_t first = span.first; first < span.end; first += std::size(rows)) {
        const std::span<u32> chunk(rows, std::min(std::size(rows), span.end - first));
        std::iota(chunk.begin(), chunk.end(), first);
        run(chunk, to);
    }
}

}  // namespace gpukm::GPUKM_ISA
