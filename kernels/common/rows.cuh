// A matrix of rows, C-ordered or CSR, and a view of one row that serves both.
//
// Parameters: Value (the rows' type), Real (the centres' type) and SPARSE.
#include "common/common.cuh"

struct Rows {
    const Value* values;
    const int* columns;  // CSR only: SciPy's `indices`
    const int* offsets;  // CSR only: SciPy's `indptr`
    int count;
    int width;
};

struct Row {
    const Value* values;
    const int* columns;
    int length;  // the number of stored values

    __device__ int column(int place) const { return SPARSE ? columns[place] : place; }
};

__device__ inline Row row_of(const Rows& rows, i64 index) {
    if constexpr (SPARSE) {
        const int first = rows.offsets[index];
        return {rows.values + first, rows.columns + first, rows.offsets[index + 1] - first};
    } else {
        return {rows.values + index * rows.width, nullptr, rows.width};
    }
}
