// Projects rows through an integer matrix, with a result that does not depend on the order of
// summation. round_rows turns each row into small integers times a power of two. Their float64
// product with the matrix, by cuBLAS or multiply_sparse, is then exact, and scale_products undoes
// the scaling.
#include "common/randomness.cuh"
#include "common/rows.cuh"

// Fills `signs`, which is [count / dim, dim], with random +1 and -1.
extern "C" __global__ void fill_signs(u64 key, i64 count, int dim, double* signs) {
    for (i64 index = thread_index(); index < count; index += thread_count()) {
        signs[index] = random_bits(key, index / dim, index % dim) >> 63 ? -1.0 : 1.0;
    }
}

// Rounds each row to `integers` of magnitude at most 2^row_bits, times units[row]. `integers` has
// the layout of rows.values. One warp per row.
extern "C" __global__ void round_rows(Rows rows, int row_bits, int lowest_exponent,
                                      double* integers, double* units) {
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const Row row = row_of(rows, index);
        double largest = 0;
#pragma unroll 4
        for (int column = lane(); column < row.length; column += WARP) {
            largest = max(largest, fabs(widen(row.values[column])));
        }
        const int biased = __double_as_longlong(warp_max(largest)) >> 52;
        const int exponent = max(biased - 1022, lowest_exponent);
#pragma unroll 4
        for (int column = lane(); column < row.length; column += WARP) {
            const double scaled =
                multiply(widen(row.values[column]), power_of_two(row_bits - exponent));
            integers[row.values - rows.values + column] = rint(scaled);
        }
        if (lane() == 0) units[index] = power_of_two(exponent - row_bits);
    }
}

// products = integers x matrix for CSR rows, one thread per entry of `products`, [row, dim].
// cuSPARSE would need the matrix transposed.
extern "C" __global__ void multiply_sparse(Rows rows, const double* integers, const double* matrix,
                                           int dim, double* products) {
    for (i64 index = thread_index(); index < (i64)rows.count * dim; index += thread_count()) {
        const Row row = row_of(rows, index / dim);
        const double* factors = integers + (row.values - rows.values);
        double sum = 0;
#pragma unroll 4
        for (int place = 0; place < row.length; ++place) {
            sum += factors[place] * matrix[(i64)row.column(place) * dim + index % dim];
        }
        products[index] = sum;
    }
}

// result = products * units[row] * scale. Both arrays are [row, dim].
extern "C" __global__ void scale_products(const double* products, const double* units, i64 count,
                                          int dim, double scale, Real* result) {
    for (i64 index = thread_index(); index < count; index += thread_count()) {
        // Turns -0.0 into 0.0: the sign of a zero is the only thing that the order could change.
        const double product = add(products[index], 0.0);
        store(result + index, multiply(multiply(product, units[index / dim]), scale));
    }
}
