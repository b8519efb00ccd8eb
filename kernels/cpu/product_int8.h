// The exact integer products of a few 8-bit rows with one tile of 8-bit centres.
//
//   CenterCode               how a centre's code is stored
//   pack_center              writes one centre's codes into its centre tile
//   multiply_codes           out[row][lane], for the first `count` rows and `width` lanes at least
//   kCodeOffset              what pack_center adds to each code
//
// `rows` and `upcoming` each hold kTileRows pointers; the upcoming rows are only prefetched.

struct alignas(kCacheLine) Products {
    i32 values[kTileRows][kTileCenters];
};

#if defined(GPUKM_AVX512) || defined(GPUKM_AVX2)

// A centre tile is [column / 4][centre][4]: a vector holds four columns of several centres, and is
// multiplied by four columns of one row, broadcast. The instruction needs the centres unsigned.
using CenterCode = u8;
constexpr int kCodeOffset = kLargestCenterCode + 1;

inline void pack_center(const i8* codes, size_t bytes, size_t lane, CenterCode* center_tile) {
    for (size_t i = 0; i < bytes; i += 4) {
        u8 four[4];
        for (size_t j = 0; j < 4; j++) four[j] = codes[i + j] + kCodeOffset;
        __builtin_memcpy(center_tile + i * kTileCenters + lane * 4, four, 4);
    }
}

template <size_t kRows, size_t kVectors>
GPUKM_INLINE void multiply_in_registers(const i8* const* rows, const i8* const* upcoming,
                                        const CenterCode* center_tile, size_t bytes, i32* out) {
    Ints sums[kRows][kVectors] = {};
    for (size_t line = 0; line < bytes; line += kCacheLine) {
        GPUKM_UNROLL
        for (size_t r = 0; r < kRows; r++) __builtin_prefetch(upcoming[r] + line);
        const size_t end = std::min(bytes, line + kCacheLine);
        _Pragma("GCC unroll 2") for (size_t i = line; i < end; i += 4) {
            Ints centers[kVectors];
            GPUKM_UNROLL
            for (size_t v = 0; v < kVectors; v++)
                centers[v] = (Ints)load(center_tile + i * kTileCenters + v * kVectorBytes);
            GPUKM_UNROLL
            for (size_t r = 0; r < kRows; r++) {
                i32 four;
                __builtin_memcpy(&four, rows[r] + i, 4);
                const Ints row = broadcast(four);
                GPUKM_UNROLL
                for (size_t v = 0; v < kVectors; v++)
                    sums[r][v] = dot4(sums[r][v], centers[v], row);
            }
        }
    }
    GPUKM_UNROLL
    for (size_t r = 0; r < kRows; r++) {
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v++)
            store(out + r * kTileCenters + v * kLanes<i32>, sums[r][v]);
    }
}

inline void multiply_codes(const i8* const* rows, const i8* const* upcoming, size_t count,
                           const CenterCode* center_tile, size_t width, size_t bytes,
                           Products& out) {
    constexpr size_t kStep = 2 * kLanes<i32>;
    const bool all_at_once = count > 4 && kVectorBytes == 64;  // AVX2 has half the registers
    for (size_t lane = 0; lane < width; lane += kStep) {
        const CenterCode* part = center_tile + lane * 4;
        if (width - lane <= kLanes<i32>) {
            multiply_in_registers<8, 1>(rows, upcoming, part, bytes, &out.values[0][lane]);
        } else if (all_at_once) {
            multiply_in_registers<8, 2>(rows, upcoming, part, bytes, &out.values[0][lane]);
        } else {
            for (size_t r = 0; r < count; r += 4)
                multiply_in_registers<4, 2>(rows + r, upcoming + r, part, bytes,
                                            &out.values[r][lane]);
        }
    }
}

#else

// A centre tile is [centre][column]. Compilers turn dot products of 16-bit integers into pmaddwd or
// smlal.
using CenterCode = int16_t;
constexpr int kCodeOffset = 0;

inline void pack_center(const i8* codes, size_t bytes, size_t lane, CenterCode* center_tile) {
    std::copy_n(codes, bytes, center_tile + lane * bytes);
}

inline void multiply_codes(const i8* const* rows, const i8* const* upcoming, size_t count,
                           const CenterCode* center_tile, size_t width, size_t bytes,
                           Products& out) {
    constexpr size_t kChunk = 1024;
    out = {};
    for (size_t r = 0; r < count; r += 2) {
        for (size_t first = 0; first < bytes; first += kChunk) {
            const size_t size = std::min(kChunk, bytes - first) / 16 * 16;
            int16_t x[2][kChunk];
            for (size_t j = 0; j < 2; j++) {
                std::copy_n(rows[r + j] + first, size, x[j]);
                prefetch(upcoming[r + j] + first, size);
            }
            for (size_t lane = 0; lane < width; lane += 4) {
                const CenterCode* c = center_tile + lane * bytes + first;
                i32 sums[2][4] = {};
                for (size_t i = 0; i < size; i++) {
                    GPUKM_UNROLL
                    for (size_t j = 0; j < 8; j++)
                        sums[j / 4][j % 4] += x[j / 4][i] * c[j % 4 * bytes + i];
                }
                GPUKM_UNROLL
                for (size_t j = 0; j < 8; j++)
                    out.values[r + j / 4][lane + j % 4] += sums[j / 4][j % 4];
            }
        }
    }
}

#endif
