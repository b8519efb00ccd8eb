// Takes the place of kernels/common/ptx.cuh.
#define GPUKM_PTX

using emulator::arrive;
using emulator::arrive_after_copies;
using emulator::copy_async;
using emulator::copy_bulk;
using emulator::double_to_float;
using emulator::fence_async_proxy;
using emulator::float_to_double;
using emulator::init_barrier;
using emulator::wait_for_copies;
using emulator::wgmma_commit;
using emulator::wgmma_fence;

inline float half_to_float(Half value) { return emulator::half_to_float(value.bits); }
inline Half float_to_half(float value) { return {emulator::float_to_half(value)}; }

inline u32 subtract_half_pairs(u32 a, u32 b) {
    const auto one = [&](int shift) {
        const float difference =
            emulator::half_to_float(a >> shift) - emulator::half_to_float(b >> shift);
        return (u32)emulator::float_to_half(difference) << shift;
    };
    return one(0) | one(16);
}

inline uint4* dynamic_shared() { return (uint4*)emulator::dynamic_shared(); }

inline u32 shared_address(const void* pointer) {
    return (const char*)pointer - (const char*)dynamic_shared();
}

inline void wait_for_phase(u64* barrier, u32 parity, int line = __builtin_LINE()) {
    emulator::wait_for_phase(barrier, parity, line);
}

template <int COUNT>
inline void load_matrices(u32 (&words)[COUNT], const uint4* row, int line = __builtin_LINE()) {
    emulator::load_matrices(words, COUNT, row, line);
}

template <class Sum>
inline void multiply_add(Sum (&c)[4], const u32 (&a)[4], u32 b0, u32 b1,
                         int line = __builtin_LINE()) {
    emulator::multiply_add((u32*)c, a, b0, b1, __is_same(Sum, int), line);
}

template <class Sum, int FRAGMENTS>
inline void wgmma(Sum (&c)[FRAGMENTS][4], u64 a, u64 b, bool adds, int line = __builtin_LINE()) {
    emulator::wgmma((u32*)c, 8 * FRAGMENTS, a, b, adds, __is_same(Sum, int), line);
}

template <int PENDING>
inline void wgmma_wait(int line = __builtin_LINE()) {
    emulator::wgmma_wait(PENDING, line);
}

// These only steer the GPU's compiler and its registers.
inline void pin(auto&) {}
template <int>
inline void lower_registers() {}
template <int>
inline void raise_registers() {}
