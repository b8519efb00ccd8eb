// The screen for up to 8 columns, where a matrix product would save nothing. It sums (x - c)^2 in
// Real, which has only a relative error. Each thread keeps THREAD_ROWS rows in registers, so that
// it loads each centre once for all of them.
//
// Parameters: WIDTH, the number of columns, and THREAD_ROWS.
#include "common/reference.cuh"
#include "common/worklist.cuh"

extern "C" __global__ void screen_direct(const i64* halted, Worklist work, Rows rows,
                                         Centers centers, Real tolerance) {
    if (*halted) return;
    const Selection selection(work);
    const i64 first_place = (i64)blockIdx.x * blockDim.x * THREAD_ROWS + threadIdx.x;
    if (first_place >= selection.count) return;

    Real values[THREAD_ROWS][WIDTH], best[THREAD_ROWS], second[THREAD_ROWS];
    int winners[THREAD_ROWS] = {};
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; ++i) {
        const Row row = row_of(rows, selection[first_place + i * blockDim.x]);
#pragma unroll
        for (int column = 0; column < WIDTH; ++column)
            values[i][column] = as_real(row.values[column]);
        best[i] = second[i] = infinity();
    }
#pragma unroll 2
    for (int center = 0; center < centers.count; ++center) {
        Real distances[THREAD_ROWS] = {};
#pragma unroll
        for (int column = 0; column < WIDTH; ++column) {
            const Real coordinate = centers.values[(i64)center * WIDTH + column];
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; ++i) {
                const Real difference = values[i][column] - coordinate;
                distances[i] += difference * difference;
            }
        }
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            if (distances[i] < best[i]) winners[i] = center;
            second[i] = min(second[i], max(best[i], distances[i]));
            best[i] = min(best[i], distances[i]);
        }
    }
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; ++i) {
        const i64 place = first_place + i * blockDim.x;
        if (place >= selection.count) continue;
        const Real limit = estimate_limit(best[i], tolerance);
        if (second[i] > limit) {
            settle(work, selection[place], winners[i], limit,
                   second[i] / tolerance - ESTIMATE_UNDERFLOW);
        } else {
            send_to_recheck(work, selection[place], centers.count);
        }
    }
}
