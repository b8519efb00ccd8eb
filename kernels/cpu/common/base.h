// What is the same for every instruction set: views of NumPy's arrays, buffers and tile sizes.
#pragma once

#include <bit>
#include <cfloat>
#include <cstdint>
#include <limits>
#include <new>
#include <stdexcept>
#include <vector>

static_assert(std::endian::native == std::endian::little, "int64 indices are read as int32");
static_assert(FLT_EVAL_METHOD == 0, "the reference distance needs every operation rounded");

#ifdef __SANITIZE_ADDRESS__  // g++ takes many minutes over the instrumented code once it is inlined
#define GPUKM_INLINE inline
#else
#define GPUKM_INLINE inline __attribute__((always_inline))
#endif
#define GPUKM_UNROLL _Pragma("GCC unroll 16")

namespace gpukm {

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
constexpr double kNoLimit = std::numeric_limits<double>::infinity();
constexpr double kZeroRow = 1e-290;  // protocol.ZERO_ROW
constexpr size_t kCacheLine = 64;

// A screen works on a *tile* at once: a few rows against a *panel* of vectors, one in each lane.
constexpr size_t kTileRows = 8, kTileLanes = 32;
template <class T>
using TileOf = T[kTileRows][kTileLanes];

template <class T, size_t kBytes>
struct VectorType {
    typedef T type __attribute__((vector_size(kBytes)));
};
template <class T, size_t kBytes>
using VectorOf = typename VectorType<T, kBytes>::type;

// protocol.Measure
enum Measure { kSquared = 0, kEuclidean = 1, kCosine = 2, kManhattan = 3, kChebyshev = 4 };

// Whether its reference distance is a sum of squares.
constexpr bool adds_squares(Measure measure) { return measure < kManhattan; }

constexpr size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

inline void require(bool condition, const char* what) {
    if (!condition) throw std::invalid_argument(what);
}

template <class T>
GPUKM_INLINE T unaligned(const void* from) {
    T value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
}

GPUKM_INLINE void prefetch(const void* from, size_t bytes) {
    for (size_t at = 0; at < bytes; at += kCacheLine)
        __builtin_prefetch(static_cast<const char*>(from) + at);
}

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

    SparseRow(const Real* values, const i32* indices, size_t size)
        : values(values), indices(indices), stride(1), size(size) {}
    SparseRow(const Rows& rows, size_t row)
        : values(rows.values<Real>() + rows.offset(row)),
          indices(rows.indices + rows.offset(row) * rows.index_stride),
          stride(rows.index_stride),
          size(rows.offset(row + 1) - rows.offset(row)) {}
    size_t column(size_t place) const { return indices[place * stride]; }
};

}  // namespace gpukm
