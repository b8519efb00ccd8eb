// NumPy's arrays as arguments. Kernels trust their pointers, so sizes are checked here.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <type_traits>
#include <vector>

#include "common/base.h"

namespace gpukm {

namespace nb = nanobind;
using namespace nb::literals;

// An array argument is never converted, as writes to a copy would be lost. Declare it with `array`.
template <class T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
using AnyArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

inline auto array(const char* name) { return nb::arg(name).noconvert(); }
inline auto optional_array(const char* name) { return nb::arg(name).noconvert().none(); }

// The data of an array that must have `size` values, or null for None.
template <class T>
T* data_of(const Array<T>& array, size_t size) {
    require(!array.is_valid() || array.size() == size, "an array has the wrong size");
    return array.is_valid() ? array.data() : nullptr;
}

inline Span span_of(const nb::slice& slice, size_t size) {
    const auto [first, end, step, count] = slice.compute(size);
    require(step == 1, "a span must have step 1");
    return {size_t(first), first + count};
}

inline bool all_below(const i32* values, size_t size, size_t bound) {
    u32 most = 0;  // without an early exit, the loop is vectorised
    for (size_t i = 0; i < size; i++) most = std::max<u32>(most, values[i]);
    return !size || most < std::min<size_t>(bound, INT32_MAX);
}

// Rows that keep their NumPy arrays alive.
struct OwnedRows : Rows {
    std::vector<AnyArray> arrays;

    size_t stored() const { return sparse() ? offset(n) : n * d; }
};

template <class Real>
const Rows& typed(const OwnedRows& rows) {
    require((rows.type == Rows::kFloat64) == std::is_same_v<Real, double>,
            "the rows' type does not go with the centres'");
    return rows;
}

// A NumPy array that owns the values.
template <class T>
nb::ndarray<nb::numpy, T> array_of(std::vector<T>&& values) {
    values.reserve(1);  // an empty array needs an address too
    auto* kept = new std::vector<T>(std::move(values));
    const nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
    return nb::ndarray<nb::numpy, T>(kept->data(), {kept->size()}, owner);
}

}  // namespace gpukm
