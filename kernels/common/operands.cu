// Prepares rows and centres for a screen that uses dot products: centres, scales and rounds them,
// and computes their terms of the error bound in terms.cuh. One warp per vector. The symbols in
// the comments are those of docs/cuda.md, "The error bound".
//
// Parameters: Factor, the type that is multiplied, and COPIES_ROWS. If that is false, the screen
// multiplies the original rows, and each centre's bias makes up for their not being centred.
// MANHATTAN is for CSR rows only.
#include "common/reference.cuh"
#include "common/shortlist.cuh"
#include "common/swizzle.cuh"
#include "common/terms.cuh"

// The screen works on (x - origin) * Terms::scale. The other members describe its arithmetic.
struct Rounding {
    const double* origin;
    double floor;           // f: added to a vector's length, to cover underflow in the product
    double residual_share;  // sigma: the typical |x - rounded x| / |x|
    double product_error;   // pi: a dot product's accumulation error, relative to |x| |c|
    double score_error;     // tau: the relative error of computing a score from the product
    double float64_error;   // phi: the relative error of all the float64 steps
};

constexpr bool CODED = sizeof(Factor) == 1;  // quantised: value = step * an integer in [-127, 127]
constexpr double TINY = 0x1p-100;            // covers the underflow of a score
constexpr double UPWARD = 1 + 0x1p-10;       // covers the rounding of the error terms themselves

struct Step {
    float size = 1;
    float inverse = 1;
};

// A vector's quantisation step, max |value| / 127. It is clamped so that the product of two steps
// neither underflows nor overflows. Called by a whole warp.
template <class T>
__device__ inline Step step_of(const T* values, int width, const double* origin, double scale) {
    if (!CODED) return {};
    double largest = 0;
#pragma unroll 8
    for (int column = lane(); column < width; column += WARP) {
        largest = max(largest, fabs(widen(values[column]) - origin[column]));
    }
    const float size = max(0x1p-60, min(warp_max(largest) * scale / 127, 0x1p50));
    return {size, 1 / size};
}

// Each overload rounds `value` into *target, and returns the value that this represents. Values out
// of range are clamped, which is safe because the callers measure the rounding error.
__device__ inline double round_into(i8* target, double value, Step step) {
    const double code = rint(max(-127.0, min(value * step.inverse, 127.0)));
    *target = (int)code;
    return code * step.size;
}

__device__ inline double round_into(Half* target, double value, Step) {
    const Half half = float_to_half(max(-65504.0, min(value, 65504.0)));
    *target = half;
    return widen(half);
}

template <class T>
__device__ inline double round_into(T* target, double value, Step) {
    const T rounded = max(-0x1p120, min(value, 0x1p120));
    *target = rounded;
    return widen(rounded);
}

// Computes each row's norm and reach. If COPIES_ROWS, also writes the rounded rows to `copies`,
// which is [row, pitch] and padded with zeros.
extern "C" __global__ void prepare_rows(Rows rows, Rounding rounding, Terms terms,
                                        Factor* __restrict__ copies, int pitch) {
    constexpr int BATCH = 4;  // loads in flight
    const double scale = *terms.scale;
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const Row row = row_of(rows, index);
        const Step step = step_of(row.values, row.length, rounding.origin, scale);
        double norm = 0, length = 0, residual = 0;
        for (int first = lane(); first < row.length; first += BATCH * WARP) {
            Value values[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i)
                values[i] = row.values[min(first + i * WARP, row.length - 1)];
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                const int place = first + i * WARP;
                if (place >= row.length) break;
                double factor = widen(values[i]);
                const double centered = (factor - (SPARSE ? 0 : rounding.origin[place])) * scale;
                if constexpr (COPIES_ROWS) {
                    factor = round_into(copies + index * pitch + place, centered, step);
                    residual += square(centered - factor);
                }
                norm += MANHATTAN ? 0 : square(centered);
                length += term_of(factor);
            }
        }
        if (COPIES_ROWS && row.length + lane() < pitch)
            copies[index * pitch + row.length + lane()] = {};
        norm = warp_sum(norm);
        length = (MANHATTAN ? warp_sum(length) : sqrt(warp_sum(length))) + rounding.floor;
        const double reach = COPIES_ROWS
                                 ? max(length, sqrt(warp_sum(residual)) / rounding.residual_share)
                                 : length * scale;
        const bool ranked =
            norm < 0x1p80 && reach < 0x1p40 && (sizeof(Score) == 8 || length < 0x1p60);
        if (lane() == 0) {
            terms.norms[index] = ranked ? norm : __longlong_as_double(0x7ff8LL << 48);
            terms.reaches[index] = ranked ? reach * UPWARD + TINY : 0;
            if (CODED) terms.row_steps[index] = step.size;
        }
    }
}

// The rounded centres, padded with zeros to `slots` vectors of `pitch` columns. The layout is:
// - for dense rows, the swizzled tiles that tile_product.cuh copies to shared memory;
// - for CSR rows, that of screen_simt.cu.
struct Vectors {
    Factor* values;
    int slots;
    int pitch;
    int tile_centers;
};

__device__ inline Factor* place_of(const Vectors& vectors, i64 slot, int column) {
    constexpr int PIECE = 16 / sizeof(Factor), CHUNK = CENTER_PIECES * PIECE;
    const int size = vectors.tile_centers;
    const int within = (int)slot % size;
    Factor* tile = vectors.values + (slot - within) * vectors.pitch;
    if (SPARSE) {
        const int own_slot = within / 8 * 2 + within % 2, member = within % 8 / 2;
        return tile + (i64)column * size + (own_slot / 4 * QUAD + member) * 4 + own_slot % 4;
    }
    // ldmatrix gives a lane four adjacent columns of a uint8 row, but mma.sync expects two pairs of
    // columns, eight apart. Permuting the centres' columns to match leaves the dot product the
    // same.
    if (!COPIES_ROWS && sizeof(Value) == 1)
        column = (column & ~14) | (column & 12) >> 1 | (column & 2) << 2;
    const int piece = swizzled<CENTER_PIECES>(within, column % CHUNK / PIECE);
    return tile + column / CHUNK * size * CHUNK + piece * PIECE + column % PIECE;
}

// Writes the rounded centres, and each one's bias, slope and slack. Padding gets SPARE_SCORE, so it
// is never the nearest.
extern "C" __global__ void prepare_centers(const i64* halted, const Real* __restrict__ centers,
                                           int count, int width, Rounding rounding, Terms terms,
                                           Vectors vectors) {
    if (*halted) return;
    const double scale = *terms.scale;
    for (i64 slot = warp_index(); slot < vectors.slots; slot += warp_count()) {
        const Real* center = centers + slot * width;
        const int columns = slot < count ? width : 0;
        const Step step = step_of(center, columns, rounding.origin, scale);
        double norm = 0, residual = 0, offset = 0, offset_size = 0;
#pragma unroll 8
        for (int column = lane(); column < columns; column += WARP) {
            const double origin = __ldg(rounding.origin + column);
            const double centered = (widen(center[column]) - origin) * scale;
            residual +=
                square(centered - round_into(place_of(vectors, slot, column), centered, step));
            norm += term_of(centered);
            if constexpr (!COPIES_ROWS) {
                const double term = 2 * origin * scale * centered;
                offset += term;
                offset_size += fabs(term);
            }
        }
        norm = warp_sum(norm);
        residual = sqrt(warp_sum(residual));
        const double bias = norm + warp_sum(offset), size = norm + warp_sum(offset_size);
        const double length = sqrt(norm), rounded_length = length + residual + rounding.floor;
        const double error =
            MANHATTAN ? rounding.score_error
                      : rounding.residual_share * length + residual +
                            (rounding.product_error + rounding.score_error) * rounded_length;
        const double slack = (rounding.score_error + rounding.float64_error) * size * UPWARD + TINY;
        // A centre so far out that its scores could overflow is replaced by zeros. It gets a
        // constant lower bound as its score, and an infinite slack.
        const bool ranked = slot < count && norm < 0x1p100;
        if (!ranked) {
            for (int column = lane(); column < columns; column += WARP)
                *place_of(vectors, slot, column) = {};
        }
        if (lane() == 0) {
            Score* own = terms.centers + TERMS * slot;
            own[0] = ranked ? bias - slack : slot < count ? 0x1p98 : SPARE_SCORE;
            own[1] = ranked ? 2 * error * UPWARD + TINY : 0;
            if (CODED) own[2] = step.size;
            terms.slacks[slot] = ranked ? slack : infinity();
        }
    }
}
