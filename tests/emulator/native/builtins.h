// CUDA's built-ins, as far as the kernels use them.
#include "runtime.h"

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("emulated_shared")))

struct Coordinate {
    unsigned x, y = 0;
};
#define threadIdx (Coordinate{emulator::place().thread})
#define blockIdx (Coordinate{emulator::place().block, emulator::place().layer})
#define blockDim (Coordinate{emulator::place().threads})
#define gridDim (Coordinate{emulator::place().blocks})

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

struct float4 {
    float x, y, z, w;

    float4(const float4& other) : x(other.x), y(other.y), z(other.z), w(other.w) {
        if ((unsigned long)&other % 16) emulator::fail("misaligned float4");
    }
};

#define ORDERED(T)                                   \
    inline T min(T a, T b) { return a < b ? a : b; } \
    inline T max(T a, T b) { return a > b ? a : b; }
ORDERED(int)
ORDERED(unsigned)
ORDERED(long long)
ORDERED(unsigned long long)

#define REAL(T, f)                                             \
    inline T min(T a, T b) { return a < b || b != b ? a : b; } \
    inline T max(T a, T b) { return a > b || b != b ? a : b; } \
    inline T sqrt(T a) { return __builtin_sqrt##f(a); }        \
    inline T fabs(T a) { return __builtin_fabs##f(a); }        \
    inline T rint(T a) { return __builtin_rint##f(a); }        \
    inline T fma##f(T a, T b, T c) { return __builtin_fma##f(a, b, c); }
REAL(float, f)
REAL(double, )
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline float __fdividef(float a, float b) { return a / b; }

// Like NVRTC, the compiler fuses whatever these two do not protect.
inline double unfused(double value) {
    asm("" : "+g"(value));
    return value;
}
inline double __dadd_rn(double a, double b) { return unfused(a) + unfused(b); }
inline double __dmul_rn(double a, double b) { return unfused(a * b); }

inline unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
inline float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
inline int __float_as_int(float a) { return __builtin_bit_cast(int, a); }
inline float __int_as_float(int a) { return __builtin_bit_cast(float, a); }
inline long long __double_as_longlong(double a) { return __builtin_bit_cast(long long, a); }
inline double __longlong_as_double(long long a) { return __builtin_bit_cast(double, a); }
inline int __popc(unsigned a) { return __builtin_popcount(a); }
inline int __ffs(int a) { return __builtin_ffs(a); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const emulator::Bits bytes = (emulator::Bits)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

inline void __syncthreads(int line = __builtin_LINE()) { emulator::barrier(line); }

inline void require_whole_warp(unsigned mask) {
    if (~mask) emulator::fail("only collectives of a whole warp are emulated");
}

template <class T>
inline T __shfl_sync(unsigned mask, T value, int source, int line = __builtin_LINE()) {
    require_whole_warp(mask);
    if constexpr (sizeof(T) == 8) {
        const auto bits = __builtin_bit_cast(emulator::Bits, value);
        return __builtin_bit_cast(T, emulator::shuffle(bits, source, line));
    } else {
        const auto bits = __builtin_bit_cast(unsigned, value);
        return __builtin_bit_cast(T, (unsigned)emulator::shuffle(bits, source, line));
    }
}

template <class T>
inline T __shfl_xor_sync(unsigned mask, T value, int flip, int line = __builtin_LINE()) {
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ flip, line);
}

inline unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
    require_whole_warp(mask);
    return emulator::ballot(vote, line);
}

inline void __syncwarp(int line = __builtin_LINE()) { emulator::ballot(false, line); }

template <class T>
inline T __ldg(const T* address) {
    return *address;
}

#define ATOMIC_ADD(T)                                           \
    inline T atomicAdd(T* address, T value) {                   \
        return emulator::atomic_add(address, value, sizeof(T)); \
    }
ATOMIC_ADD(int)
ATOMIC_ADD(unsigned)
ATOMIC_ADD(unsigned long long)
inline emulator::Bits atomicMax(emulator::Bits* address, emulator::Bits value) {
    return emulator::atomic_max(address, value);
}

// No other thread runs meanwhile.
template <class T>
__attribute__((no_sanitize_thread, noinline)) T replace_atomically(T* address, auto change) {
    emulator::touch(address, sizeof(T), sizeof(T), emulator::Access::atomic);
    const T old = *address;
    *address = change(old);
    return old;
}
inline unsigned atomicMax(unsigned* address, unsigned value) {
    return replace_atomically(address, [=](auto old) { return max(old, value); });
}
inline emulator::Bits atomicMin(emulator::Bits* address, emulator::Bits value) {
    return replace_atomically(address, [=](auto old) { return min(old, value); });
}
inline int atomicCAS(int* address, int expected, int value) {
    return replace_atomically(address, [=](int old) { return old == expected ? value : old; });
}
inline int atomicExch(int* address, int value) {
    return replace_atomically(address, [=](int) { return value; });
}
inline void __threadfence() {}  // the emulator has no caches

// How the launcher reaches a kernel: each parameter lies in a slot of its own.
template <class... Done>
inline void unpack(void (*)(), const char*, auto finish, Done... done) {
    finish(done...);
}

template <class First, class... Rest, class... Done>
inline void unpack(void (*)(First, Rest...), const char* slot, auto finish, Done... done) {
    static_assert(sizeof(First) <= emulator::PARAMETER_BYTES);
    unpack((void (*)(Rest...)) nullptr, slot + emulator::PARAMETER_BYTES, finish, done...,
           *(const First*)slot);
}

template <class... Parameters>
__attribute__((no_sanitize_thread)) inline int size_of(void (*)(Parameters...), int place) {
    const int sizes[] = {sizeof(Parameters)..., 0};
    return sizes[place];
}

#define EXPORT(kernel)                                                                 \
    extern "C" void run_##kernel(const char* slots) { unpack(kernel, slots, kernel); } \
    extern "C" int size_in_##kernel(int place) { return size_of(kernel, place); }

__attribute__((used, section("emulated_shared"))) static int section_is_never_empty;
extern "C" __attribute__((visibility("hidden"))) char __start_emulated_shared[],
    __stop_emulated_shared[];
extern "C" char* shared_begin() { return __start_emulated_shared; }
extern "C" char* shared_end() { return __stop_emulated_shared; }
