// The first part of the E-step: a float32 estimate of the squared Mahalanobis distance from every
// row to every component. `Screen` in gpukm/backends/mixture/screen.py defines its inputs.
//
// A warp takes a *strip* of STRIP rows, and one component per lane. So each coalesced load of the
// components' coefficients serves STRIP rows. A strip is stored column by column, and all lanes
// read the same address of it. Parameters: SHAPE and STRIP.
#include "mixture/mixture.cuh"

static_assert(STRIP % 4 == 0, "a column of a strip is whole float4s");

__device__ inline i64 place_in_strips(i64 row, int column, int width) {
    return (row / STRIP * width + column) * STRIP + row % STRIP;
}

// Writes (row - origin) * scales to `strips` in float32, and its squared length to `norms`. One
// warp per row. The last strip is padded with zeros.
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

// For a tied covariance: multiplies the rows by its upper-triangular precision factor, once for all
// components. One thread per value, of which the strips have `size`.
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

// Writes the estimates to `squares`, [row, component]. Consecutive warps take the same components,
// which therefore stay in the cache.
extern "C" __global__ void screen_components(const float* __restrict__ strips, int count, int width,
                                             const float* __restrict__ panels, int k,
                                             float* squares) {
    const i64 strip_count = (count + STRIP - 1) / STRIP;
    const i64 steps = SHAPE == FULL ? (i64)width * (width + 3) / 2 : 2ll * width;
    for (i64 item = warp_index(); item < strip_count * ((k + WARP - 1) / WARP);
         item += warp_count()) {
        const i64 first_row = item % strip_count * STRIP;
        const int component = item / strip_count * WARP + lane();
        const float* step = panels + place_in_panels(min(component, k - 1), steps);
        const float* x = strips + first_row * width;
        float sums[STRIP] = {};
        for (int a = 0; a < width; ++a) {
            float z[STRIP];
            const float bias = *step;
            step += PANEL;
#pragma unroll
            for (int i = 0; i < STRIP; ++i) z[i] = bias;
            for (int b = SHAPE == FULL ? 0 : a; b <= a; ++b, step += PANEL) {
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
