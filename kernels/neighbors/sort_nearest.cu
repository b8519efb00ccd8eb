// Sorts each query's heap of neighbours in place, nearest first (heapsort). One thread per query.
#include "neighbors/questions.cuh"

extern "C" __global__ void sort_nearest(Nearest question, int queries) {
    for (i64 query = thread_index(); query < queries; query += thread_count()) {
        const Heap heap(question, query);
        for (int size = question.count - 1; size > 0; --size) {
            const Neighbor last = heap.at(size);
            heap.put(size, heap.at(0));
            heap.replace_top(last, size);
        }
    }
}
