// What the instruction sets share: the standard library, views of NumPy's arrays, and buffers.
//
// It is included before an instruction set is switched on. The linker keeps one copy of each
// library template, and that copy must run on every CPU.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <mutex>
#include <new>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#ifdef __x86_64__
#include <immintrin.h>
#endif

static_assert(std::endian::native == std::endian::little, "int64 indices are read as int32");
static_assert(FLT_EVAL_METHOD == 0, "the reference distance needs every operation rounded");

namespace gpukm {

namespace nb = nanobind;

using i8 = int8_t;
using u8 = uint8_t;
using i32 = int32_t;
using u32 = uint32_t;
using i64 = int64_t;
using u64 = uint64_t;

struct Half {
    uint16_t bits;
};

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr double kZeroRow = 1e-290;  // protocol.ZERO_ROW
constexpr size_t kCacheLine = 64;

// protocol.Measure
enum Measure { kSquared = 0, kEuclidean = 1, kCosine = 2, kManhattan = 3 };

constexpr size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

template <class T>
struct CacheAligned {
    using value_type = T;
    T* allocate(size_t n) {
        return static_cast<T*>(::operator new(n * sizeof(T), std::align_val_t{kCacheLine}));
    }
    void deallocate(T* data, size_t) { ::operator delete(data, std::align_val_t{kCacheLine}); }
    bool operator==(const CacheAligned&) const = default;
    template <class U>
    struct rebind {
        using other = CacheAligned<U>;
    };
};

template <class T>
using Buffer = std::vector<T, CacheAligned<T>>;

// The rows or clusters that one call works on.
struct Span {
    size_t first, end;
};

// n x d values, C-ordered or CSR.
struct Rows {
    enum Type { kUint8, kFloat16, kFloat32, kFloat64 };

    Type type;
    size_t n, d;
    const void* data;
    const i32* indices = nullptr;
    size_t index_stride = 1;  // 2 for int64 indices, whose low halves are enough
    const void* offsets = nullptr;
    bool wide_offsets = false;

    bool sparse() const { return offsets != nullptr; }
    size_t offset(size_t row) const {
        return wide_offsets ? static_cast<const i64*>(offsets)[row]
                            : static_cast<const i32*>(offsets)[row];
    }
    template <class T>
    const T* values() const {
        return static_cast<const T*>(data);
    }
    size_t row_bytes() const { return d << type; }
};

template <class Real>
struct SparseRow {
    const Real* values;
    const i32* indices;
    size_t stride, size;

    SparseRow(const Rows& rows, size_t row)
        : values(rows.values<Real>() + rows.offset(row)),
          indices(rows.indices + rows.offset(row) * rows.index_stride),
          stride(rows.index_stride),
          size(rows.offset(row + 1) - rows.offset(row)) {}
    size_t column(size_t place) const { return indices[place * stride]; }
};

}  // namespace gpukm
