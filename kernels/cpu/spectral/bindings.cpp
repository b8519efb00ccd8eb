// The eigensolver's two products. backends/numpy/products.py is the twin.

#include <algorithm>

#include "common/arguments.h"
#include "common/base.h"
#include "common/simd.h"
#include "common/team.h"
#include "mixture/matrix_product.h"

namespace gpukm::GPUKM_ISA {
namespace {

constexpr size_t kGroupColumns = 8;  // a row of the block is whole cache lines

struct SparseStep {
    const i64* offsets;
    const i32* neighbors;
    const double *weights, *block;
    double* previous;
    size_t columns;
    double scale, shift;

    // The sums of so many columns stay in registers while a row's links go by.
    template <size_t kColumns>
    GPUKM_INLINE void of_columns(size_t row, size_t first) const {
        constexpr size_t kVectors = kColumns / kLanes<double>;
        Doubles sums[kVectors] = {};
        for (i64 at = offsets[row]; at < offsets[row + 1]; at++) {
            const double* other = block + neighbors[at] * columns + first;
            GPUKM_UNROLL
            for (size_t v = 0; v < kVectors; v++)
                sums[v] += weights[at] * load(other + v * kLanes<double>);
        }
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v++) {
            const size_t at = row * columns + first + v * kLanes<double>;
            store(previous + at, scale * sums[v] + shift * load(block + at) - load(previous + at));
        }
    }

    void of_row(size_t row) const {
        size_t first = 0;
        for (; first + 2 * kGroupColumns <= columns; first += 2 * kGroupColumns)
            of_columns<2 * kGroupColumns>(row, first);
        if (first < columns) of_columns<kGroupColumns>(row, first);
    }
};

}  // namespace

void define_spectral(nb::module_ m) {
    // The caller has checked that the offsets rise, and that the neighbours are rows.
    m.def(
        "chebyshev_step",
        [](nb::handle tasks, Array<const i64> offsets, Array<const i32> neighbors,
           Array<const double> weights, Array<const double> block, Array<double> previous,
           double scale, double shift) {
            require(block.ndim() == 2 && block.size() && block.shape(1) % kGroupColumns == 0,
                    "the block must have a multiple of 8 columns");
            const size_t n = block.shape(0), columns = block.shape(1);
            const size_t links = data_of(offsets, n + 1)[n];
            const SparseStep step{offsets.data(),
                                  data_of(neighbors, links),
                                  data_of(weights, links),
                                  block.data(),
                                  data_of(previous, block.size()),
                                  columns,
                                  scale,
                                  shift};
            nb::gil_scoped_release unlocked;
            run_loop(tasks, n, 0.3 * columns * (2 + links / n), [&](Span span, size_t) {
                for (size_t row = span.first; row < span.end; row++) step.of_row(row);
            });
        },
        "tasks"_a, array("offsets"), array("neighbors"), array("weights"), array("block"),
        array("previous"), "scale"_a, "shift"_a);

    m.def(
        "ordered_product",
        [](Array<const double> a, bool is_transposed, Array<const double> b, Array<double> c) {
            require(b.ndim() == 2 && c.ndim() == 2 && b.shape(1) == c.shape(1),
                    "the matrices' shapes do not match");
            const size_t rows = c.shape(0), columns = c.shape(1), depth = b.shape(0);
            const StridedMatrix left{data_of(a, rows * depth), is_transposed ? 1 : depth,
                                     is_transposed ? rows : 1};
            nb::gil_scoped_release unlocked;
            std::fill_n(c.data(), c.size(), 0);
            add_product(c.data(), columns, left, b.data(), columns, {rows, columns, depth});
        },
        array("a"), "is_transposed"_a, array("b"), array("c"));
}

}  // namespace gpukm::GPUKM_ISA
