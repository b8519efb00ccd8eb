// A vector as 8-bit codes times a step, with the norms that bound what the rounding loses.
// docs/design.md, "The 8-bit bound", has the proof.
#pragma once

#include <span>

#include "common/axes.h"
#include "common/base.h"
#include "common/centering.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kMostCodedColumns = 1 << 16;  // so that a product fits in 32 bits

struct QuantizedTerms {
    float step;
    float squared_length;  // a lower bound on it, or minus infinity
    float length;          // an upper bound on it
    float residual;        // an upper bound on the distance from codes * step
    float tail;            // of a projection: an upper bound on the length that the axes miss
    i32 offset;            // what the product's `kOffset` adds to a product with these codes
};

constexpr size_t code_bytes(size_t d) { return round_up(d, 16); }

// The proof's epsilon: this times the sum of the two squared lengths covers every float rounding.
constexpr float quantized_error(size_t d) { return (d + 128) * 0x1.04p-24f; }

template <class Product>
constexpr bool kSumsHalves = requires { Product::longest_half(0); };

template <class Product>
auto chunked_form() {
    if constexpr (kSumsHalves<Product>)
        return typename Product::Chunked{};
    else
        return Int8Product{};
}
using ChunkedProduct = decltype(chunked_form<ShortProduct>());

// Whether whole rows are coded for `ChunkedProduct`, which makes their codes a little coarser.
// After the leading axes that would not pay, as the pairs that are left are multiplied one by one.
inline bool is_chunked(const Centering& centering) {
    return kSumsHalves<ChunkedProduct> && !centering.axes && !centering.uses_optional_product();
}

// The `kOffset` and the `kLargestCode` of the product in use.
inline int code_offset(const Centering& centering) {
    return centering.uses_optional_product() ? OptionalProduct::kOffset : Int8Product::kOffset;
}
inline int largest_lane_code(const Centering& centering) {
    return centering.uses_optional_product() ? OptionalProduct::kLargestCode
                                             : Int8Product::kLargestCode;
}

struct Codes {
    i8* values = nullptr;             // [row, bytes]
    QuantizedTerms* terms = nullptr;  // [row]
    size_t bytes = 0;
};

// The 8-bit copy of n rows, from row `first` on, in memory that the caller owns.
struct CodedRows {
    Codes full, projected;  // of all the columns, and of the projection if there are axes
    size_t first = 0;
    const float* narrow = nullptr;  // for kProduct instead: [row, column]; see screen_product.h

    // `Int8Product::dot` reads up to a vector past a row's codes, and multiplies that by zero. So
    // it does not matter what is there, or whether another thread is writing it.
    static size_t size(const Centering& centering, size_t n) {
        const size_t projected = centering.axes ? kAxisCount + sizeof(QuantizedTerms) : 0;
        return n * (code_bytes(centering.d) + sizeof(QuantizedTerms) + projected) + 2 * kCacheLine;
    }

    CodedRows() = default;
    CodedRows(const Centering& centering, size_t n, i8* memory) {
        const size_t projections = centering.axes ? n : 0, bytes = code_bytes(centering.d);
        memory += -reinterpret_cast<uintptr_t>(memory) % kCacheLine;
        i8* const values = memory + projections * kAxisCount;
        auto* const terms = reinterpret_cast<QuantizedTerms*>(values + n * bytes);
        full = {values, terms, bytes}, projected = {memory, terms + n, kAxisCount};
    }
};

class Quantizer {
   public:
    // The codes run from -`largest` to `largest`.
    Quantizer(const Rows& rows, const Centering& centering, int largest = 127)
        : rows_(rows),
          centering_(centering),
          largest_(largest),
          stride_(code_bytes(rows.d)),
          centered_((centering.axes ? Axes::kRows : 1) * stride_) {}

    void run(std::span<const u32> rows, const CodedRows& to);
    void run(Span rows, const CodedRows& to);

   private:
    template <class Real>
    void run_as(std::span<const u32> rows, const CodedRows& to);

    const Rows rows_;
    const Centering& centering_;
    const int largest_;
    const size_t stride_;
    Buffer<float> centered_;  // [row, column]: the rows that are projected together
};

}  // namespace gpukm::GPUKM_ISA
