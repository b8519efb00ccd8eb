// Rows and centres as a screen multiplies them, with the terms of their error, a warp to each.
// The variant defines Factor, the type that is multiplied, and COPIES_ROWS. Rows that are not
// copied are multiplied as they are, and the origin is then accounted for in the centres' bias.
#include "rows.cuh"
#include "scores.cuh"

struct Frame {
    const double* origin;
    double scale;
    double floor;           // added to a norm, it covers the underflow of a product's terms
    double residual_share;  // the usual length of a row's rounding, as a share of the row's
    double product_error;   // times the two norms, the error of adding up a product
    double score_error;     // the relative error of making a score from it
    double float64_error;
};

constexpr double TINY = 0x1p-100;       // covers the underflow of a score
constexpr double UPWARD = 1 + 0x1p-10;  // covers the rounding of the error terms themselves

// Each returns what it stored. Values out of range are clamped, and their residual shows it.
__device__ inline double round_into(Half* target, double value) {
    const Half half = float_to_half(max(-65504.0, min(value, 65504.0)));
    *target = half;
    return widen(half);
}

template <class T>
__device__ inline double round_into(T* target, double value) {
    const T rounded = max(-0x1p120, min(value, 0x1p120));
    *target = rounded;
    return widen(rounded);
}

// `copies` is [row, pitch], its padding zero.
extern "C" __global__ void frame_rows(Rows rows, Frame frame, Terms terms, Factor* copies,
                                      int pitch) {
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const Row row = row_of(rows, index);
        double norm = 0, length = 0, residual = 0;
#pragma unroll 4
        for (int place = lane(); place < row.length; place += WARP) {
            double factor = widen(row.values[place]);
            const double framed = (factor - (SPARSE ? 0 : frame.origin[place])) * frame.scale;
            if constexpr (COPIES_ROWS) {
                factor = round_into(copies + index * pitch + place, framed);
                residual += square(framed - factor);
            }
            norm += square(framed);
            length += square(factor);
        }
        norm = warp_sum(norm);
        length = sqrt(warp_sum(length)) + frame.floor;
        const double reach = COPIES_ROWS
                                 ? max(length, sqrt(warp_sum(residual)) / frame.residual_share)
                                 : length * frame.scale;
        const bool ranked =
            norm < 0x1p80 && reach < 0x1p40 && (sizeof(Real) == 8 || length < 0x1p60);
        if (lane() == 0) {
            terms.norms[index] = ranked ? norm : __longlong_as_double(0x7ff8LL << 48);
            terms.reaches[index] = ranked ? reach * UPWARD + TINY : 0;
        }
    }
}

// A lane of the tensor-core screen gets four neighbouring bytes of a row, where the instruction
// expects two pairs of columns eight apart. The centres' columns move to match.
__device__ inline int place_of(int column) {
    if (COPIES_ROWS || sizeof(Value) > 1) return column;
    return (column & ~14) | (column & 12) >> 1 | (column & 2) << 2;
}

// `vectors` is [slot, pitch], its padding zero. Slots past the centres never win.
extern "C" __global__ void frame_centers(const i64* halted, const Real* centers, int count,
                                         int width, Frame frame, Terms terms, Factor* vectors,
                                         int slots, int pitch) {
    if (*halted) return;
    for (i64 slot = warp_index(); slot < slots; slot += warp_count()) {
        Factor* vector = vectors + slot * pitch;
        double norm = 0, residual = 0, offset = 0, offset_size = 0;
#pragma unroll 4
        for (int column = lane(); column < (slot < count ? width : 0); column += WARP) {
            const double origin = frame.origin[column];
            const double framed = (widen(centers[slot * width + column]) - origin) * frame.scale;
            residual += square(framed - round_into(vector + place_of(column), framed));
            norm += square(framed);
            if constexpr (!COPIES_ROWS) {
                const double term = 2 * origin * frame.scale * framed;
                offset += term;
                offset_size += fabs(term);
            }
        }
        norm = warp_sum(norm);
        residual = sqrt(warp_sum(residual));
        const double bias = norm + warp_sum(offset), size = norm + warp_sum(offset_size);
        const double length = sqrt(norm), rounded_length = length + residual + frame.floor;
        const double error = frame.residual_share * length + residual +
                             (frame.product_error + frame.score_error) * rounded_length;
        const double slack = (frame.score_error + frame.float64_error) * size * UPWARD + TINY;
        // A centre so far out that its scores could overflow is given a plain lower bound instead.
        const bool ranked = slot < count && norm < 0x1p100;
        if (!ranked) {
            for (int column = lane(); column < width; column += WARP) vector[place_of(column)] = {};
        }
        if (lane() == 0) {
            terms.bias_and_slope[2 * slot] = ranked         ? bias - slack
                                             : slot < count ? 0x1p98
                                                            : SPARE_SCORE;
            terms.bias_and_slope[2 * slot + 1] = ranked ? 2 * error * UPWARD + TINY : 0;
            terms.slacks[slot] = ranked ? slack : infinity();
        }
    }
}
