// Takes the place of kernels/ptx.cuh.
#define GPUKM_PTX

using emulator::commit_copies;
using emulator::double_to_float;
using emulator::float_to_double;

inline float min_unflushed(float a, float b) { return emulator::select_unflushed(a, b, false); }
inline float max_unflushed(float a, float b) { return emulator::select_unflushed(a, b, true); }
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

inline void copy_async(uint4* target, const void* source, bool real) {
    emulator::copy_async(target, source, real);
}

template <int PENDING>
inline void wait_for_copies() {
    emulator::wait_for_copies(PENDING);
}

template <int COUNT>
inline void load_matrices(u32 (&words)[COUNT], const uint4* row, int line = __builtin_LINE()) {
    emulator::load_matrices(words, COUNT, row, line);
}

inline void multiply_add(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1,
                         int line = __builtin_LINE()) {
    emulator::multiply_add(c, a, b0, b1, line);
}
