// The vector types and operations. Arithmetic uses the compiler's vector extensions, and is never
// contracted: only `multiply_add` may fuse, and only screens call it.
//
// The instruction set's header in isa/ has all the intrinsics. It defines:
//   kVectorBytes, kVectorRegisters, and the types Floats, Doubles and Ints
//   load_first(from, count)   the first `count` lanes, and zeros after them
//   load_doubles(from)        floats, widened; with a count, as load_first
//   load_floats(from)         doubles, rounded; or Halfs or signed bytes, widened
//   store_bytes(to, ints)     lanes within -128 to 127, narrowed
//   multiply_add, square_root
//   minimum, maximum(a, b)    b, if either is NaN
//   at_most(a, b)             a bit for each lane in which a <= b
//   least, sum_lanes(a)       sum_lanes adds the upper half to the lower, again and again
//   Int8Product               exact products of 8-bit rows with a panel of 32 lanes:
//     Code, kLargestCode, kOffset   a lane's codes are within ±kLargestCode, stored plus kOffset
//     pack(codes, bytes, lane, panel)
//     dot(row, codes, bytes)    one pair's; `codes` are unpacked, with zeros up to a whole vector
//     multiply(rows, count, panel, width, bytes, out)
//       out[row][lane], for at least `count` rows and `width` lanes. `rows` has 2 * kTileRows
//       pointers, of which the second half are only prefetched.
//   ShortProduct              Int8Product, or a faster `multiply` for the 64 leading axes, which
//                             sums the first and the last two of every four columns apart:
//     longest_half(largest)     a bound that the length of each half of the codes must keep to
//     offset(sum, sum)          what kOffset adds to a row's products, from its halves' sums
//     without_offset(out, offset)   the products themselves
//     Chunked                   the same for whole rows, each 64 columns of which keep to that bound
//
// Newer CPUs may differ from a set only in their 8-bit instructions. A second header then defines
//   OptionalProduct           like Int8Product, with the same `Code`; it replaces both products
// which a `Centering` can ask for at run time. That spares compiling every kernel once more.
#pragma once

#include <type_traits>

#include GPUKM_ISA_HEADER
#ifdef GPUKM_PRODUCT_HEADER
#include GPUKM_PRODUCT_HEADER
#endif
#include "common/base.h"

namespace gpukm::GPUKM_ISA {

#ifndef GPUKM_PRODUCT_HEADER
using OptionalProduct = Int8Product;
#endif
constexpr bool kHasOptionalProduct = !std::is_same_v<OptionalProduct, Int8Product>;

template <class T>
using Vector = VectorOf<T, kVectorBytes>;
template <class T>
using Short = VectorOf<T, 16>;  // the width that every CPU has
template <class T>
constexpr size_t kLanes = kVectorBytes / sizeof(T);

using Longs = Vector<i64>;

template <class T>
GPUKM_INLINE Vector<T> load(const T* from) {
    return unaligned<Vector<T>>(from);
}

template <class T>
GPUKM_INLINE void store(T* to, Vector<T> vector) {
    __builtin_memcpy(to, &vector, sizeof vector);
}

template <class T>
GPUKM_INLINE Vector<T> broadcast(T value) {
    return value - Vector<T>{};
}

GPUKM_INLINE Floats absolute(Floats a) { return (Floats)((Ints)a & INT32_MAX); }
GPUKM_INLINE Doubles absolute(Doubles a) { return (Doubles)((Longs)a & INT64_MAX); }

// Of magnitudes. A NaN does not count.
template <class Magnitudes>
GPUKM_INLINE auto largest_lane(Magnitudes a) {
    std::remove_cvref_t<decltype(a[0])> largest = 0;
    for (size_t lane = 0; lane < sizeof a / sizeof largest; lane++)
        largest = largest < a[lane] ? a[lane] : largest;
    return largest;
}

GPUKM_INLINE void transpose_square(Short<double> (&rows)[2]) {
    const Short<double> a = rows[0], b = rows[1];
    rows[0] = Short<double>{a[0], b[0]}, rows[1] = Short<double>{a[1], b[1]};
}

GPUKM_INLINE void transpose_square(Short<float> (&rows)[4]) {
    Short<double> pairs[2][2];  // [half][pair of rows]: their values, interleaved
    for (const int i : {0, 1}) {
        const Short<float> a = rows[2 * i], b = rows[2 * i + 1];
        pairs[0][i] = (Short<double>)Short<float>{a[0], b[0], a[1], b[1]};
        pairs[1][i] = (Short<double>)Short<float>{a[2], b[2], a[3], b[3]};
    }
    transpose_square(pairs[0]), transpose_square(pairs[1]);
    for (int i = 0; i < 4; i++) rows[i] = (Short<float>)pairs[i / 2][i % 2];
}

GPUKM_INLINE Floats load_floats(const float* from) { return load(from); }
GPUKM_INLINE Doubles load_doubles(const double* from) { return load(from); }
GPUKM_INLINE Doubles load_doubles(const double* from, size_t count) {
    return load_first(from, count);
}

// A whole vector where `left` values remain, and otherwise those and zeros.
template <class T>
GPUKM_INLINE Vector<T> load_upto(const T* from, size_t left) {
    return left >= kLanes<T> ? load(from) : load_first(from, left);
}
template <class T>
GPUKM_INLINE Doubles load_doubles_upto(const T* from, size_t left) {
    return left >= kLanes<double> ? load_doubles(from) : load_doubles(from, left);
}

}  // namespace gpukm::GPUKM_ISA
