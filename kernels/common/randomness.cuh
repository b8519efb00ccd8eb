// Counter-based random numbers. Each is a function of (key, row, column), so it does not depend on
// which thread or block of rows asks for it. gpukm/backends/randomness.py gives the same bits.

// SplitMix64's output `steps + 1` places after `state`.
__device__ inline u64 advance(u64 state, u64 steps) {
    u64 bits = state + (steps + 1) * 0x9E3779B97F4A7C15ull;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
    return bits ^ bits >> 31;
}

__device__ inline u64 random_bits(u64 key, u64 row, u64 column) {
    return advance(advance(key, row), column);
}

// Uniform in the open interval (0, 1).
__device__ inline double uniform(u64 key, u64 row, u64 column) {
    return ((u32)(random_bits(key, row, column) >> 32) + 0.5) * 0x1p-32;
}
