// How tensor cores find their factors in shared memory, which is counted in pieces of 16 bytes.

constexpr int CENTER_PIECES = 8;  // a chunk is 128 bytes of each centre

// Where a piece lies in a buffer of rows that are PIECES wide: the same piece of eight rows in turn
// covers all 32 banks. With eight pieces, this is wgmma's 128-byte swizzle.
template <int PIECES>
__device__ inline int swizzled(int row, int piece) {
    return row * PIECES + (piece ^ (row * PIECES / 8 % PIECES));
}
