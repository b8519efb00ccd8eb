// Chooses the origin and the scale of operands.cu from a few evenly spaced rows. Any choice is
// correct, and a good one makes the error bound tight. It runs here so that the host need not wait.
#include "common/rows.cuh"

constexpr int SAMPLE = 64;
constexpr double OUTLIER = 1024;  // a row this many times the median's size would spoil the choice
constexpr int HEADROOM = 5;  // the largest value becomes about 2^5, well inside float16's range
constexpr int MOST_EXPONENT = sizeof(Real) == 8 ? 400 : 110;  // of a scale that Real can hold

// `origin` is zero on entry, and stays so for CSR rows. Launched as a single block.
extern "C" __global__ void choose_centering(Rows rows, double* origin, double* scale) {
    __shared__ double sizes[SAMPLE], spreads[WARP];
    const int step = (rows.count - 1) / SAMPLE + 1, count = (rows.count - 1) / step + 1;
    for (int i = warp_index(); i < count; i += warp_count()) {
        const Row row = row_of(rows, i * step);
        double size = 0;
        for (int place = lane(); place < row.length; place += WARP)
            size = max(size, fabs(widen(row.values[place])));
        size = warp_max(size);
        if (lane() == 0) sizes[i] = size;
    }
    __syncthreads();                // every warp ranks all the sizes
    double median = 0, spread = 0;  // the median is of those above zero
    for (int i = lane(); i < count; i += WARP) {
        int balance = count;
        for (int j = 0; j < count; ++j) balance += (sizes[j] == 0) - 2 * (sizes[j] < sizes[i]);
        if (balance > 0) median = max(median, sizes[i]);
    }
    const double most = OUTLIER * warp_max(median);
    for (int column = threadIdx.x; column < (SPARSE ? 1 : rows.width); column += blockDim.x) {
        double sum = 0, low = infinity(), high = -low;
        int typical = 0;
        for (int i = 0; i < count; ++i) {
            if (sizes[i] > most) continue;
            const double value = SPARSE ? sizes[i] : widen(row_of(rows, i * step).values[column]);
            sum += value, low = min(low, value), high = max(high, value), ++typical;
        }
        origin[column] = SPARSE ? 0 : sum / typical;
        spread = max(spread, max(high - origin[column], origin[column] - low));
    }
    spread = warp_max(spread);
    if (lane() == 0) spreads[warp_index()] = spread;
    __syncthreads();  // the first thread reads every warp's
    if (threadIdx.x) return;
    for (int warp = 1; warp < warp_count(); ++warp) spread = max(spread, spreads[warp]);
    const int exponent = spread > 0 ? 1022 - (__double_as_longlong(spread) >> 52) : 0;
    *scale = power_of_two(HEADROOM + max(-MOST_EXPONENT, min(exponent, MOST_EXPONENT)));
}
