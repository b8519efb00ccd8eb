// Converts an array to float64. CuPy's own cast would flush subnormals to zero. Parameter: Value.
#include "common/common.cuh"

extern "C" __global__ void widen_values(const Value* values, i64 count, double* wide) {
    for (i64 index = thread_index(); index < count; index += thread_count()) {
        wide[index] = widen(values[index]);
    }
}
