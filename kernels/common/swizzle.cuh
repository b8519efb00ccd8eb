// The layout of the tensor cores' operands in shared memory. Sizes are in *pieces* of 16 bytes.

constexpr int CENTER_PIECES = 8;  // each centre is copied in *chunks* of 128 bytes

// The index of (row, piece) in a buffer with PIECES pieces per row. The XOR spreads the same piece
// of eight consecutive rows over all 32 banks, so reading them causes no bank conflict. With PIECES
// = 8 this is wgmma's 128-byte swizzle.
template <int PIECES>
__device__ inline int swizzled(int row, int piece) {
    return row * PIECES + (piece ^ (row * PIECES / 8 % PIECES));
}
