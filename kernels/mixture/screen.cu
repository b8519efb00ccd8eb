// The float32 screen of backends/mixture/screen.py: each row's squared distance from every
// component. The variant defines SHAPE and STRIP.
//
// A warp takes a strip of rows and a component for each lane, so one coalesced load of the panels
// serves STRIP rows. A strip is stored column by column, and its loads are broadcasts.
#include "mixture/mixture.cuh"

static_assert(STRIP % 4 == 0, "a column of a strip is whole float4s");

__device__ inline i64 place_in_strips(i64 row, int column, int width) {
    return (row / STRIP * width + column) * STRIP + row % STRIP;
}

// A warp for each row. Those past the last, in its strip, become zeros.
extern "C" __global__ void narrow_rows(Rows rows, const double* __restrict__ origin,
                                       const double* __restrict__ scales, float* strips,
                                       float* norms) {
    const int padded = (rows.count + STRIP - 1) / STRIP * STRIP;
    for (i64 row = warp_index(); row < padded; row += warp_count()) {
        double norm = 0;
        for (int a = lane(); a < rows.width; a += WARP) {
            double x = 0;
            if (row < rows.count) x = (widen(row_of(rows, row).values[a]) - origin[a]) * scales[a];
            strips[place_in_strips(row, a, rows.width)] = double_to_float(x);
            norm += x * x;
        }
        norm = warp_sum(norm);
        if (lane() == 0 && row < rows.count) norms[row] = double_to_float(norm);
    }
}

// Under a tied factor. A thread for each of the strips' `size` values.
extern "C" __global__ void whiten_rows(const float* __restrict__ strips, i64 size, int width,
                                       const float* __restrict__ whitening, float* whitened) {
    for (i64 place = thread_index(); place < size; place += thread_count()) {
        const int a = place / STRIP % width;
        const float* x = strips + place - (i64)a * STRIP;
        float z = 0;
        for (i64 b = 0; b <= a; ++b) z = fmaf(x[b * STRIP], whitening[b * width + a], z);
        whitened[place] = z;
    }
}

__device__ inline void add_products(float (&z)[STRIP], float factor, const float* column) {
#pragma unroll
    for (int i = 0; i < STRIP; i += 4) {
        const float4 x = *(const float4*)(column + i);
        z[i] = fmaf(x.x, factor, z[i]), z[i + 1] = fmaf(x.y, factor, z[i + 1]);
        z[i + 2] = fmaf(x.z, factor, z[i + 2]), z[i + 3] = fmaf(x.w, factor, z[i + 3]);
    }
}

// `squares` is [row, component]. Neighbouring warps read the same panels.
extern "C" __global__ void screen_components(const float* __restrict__ strips, int count, int width,
                                             const float* __restrict__ panels, int k,
                                             float* squares) {
    const i64 strip_count = (count + STRIP - 1) / STRIP;
    const i64 steps = SHAPE == FULL ? (i64)width * (width + 3) / 2 : 2ll * width;
    for (i64 item = warp_index(); item < strip_count * ((k + WARP - 1) / WARP);
         item += warp_count()) {
        const i64 first_row = item % strip_count * STRIP;
        const int component = item / strip_count * WARP + lane();
        const float* step = panels + place_in_groups(min(component, k - 1), steps);
        const float* x = strips + first_row * width;
        float sums[STRIP] = {};
        for (int a = 0; a < width; ++a) {
            float z[STRIP];
            const float bias = *step;
            step += GROUP;
#pragma unroll
            for (int i = 0; i < STRIP; ++i) z[i] = bias;
            for (int b = SHAPE == FULL ? 0 : a; b <= a; ++b, step += GROUP) {
                add_products(z, *step, x + (i64)b * STRIP);
            }
#pragma unroll
            for (int i = 0; i < STRIP; ++i) sums[i] = fmaf(z[i], z[i], sums[i]);
        }
#pragma unroll
        for (int i = 0; i < STRIP; ++i) {
            if (component < k && first_row + i < count) {
                squares[(first_row + i) * k + component] = sums[i];
            }
        }
    }
}
