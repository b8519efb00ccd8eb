// The Python bindings of the kernels that work on a mixture's parameters, and not on rows.

#include <algorithm>

#include "common/arguments.h"
#include "common/base.h"
#include "mixture/cholesky.h"
#include "mixture/components.h"
#include "mixture/parameters.h"

namespace gpukm::GPUKM_ISA {
namespace {

using DoublesIn = Array<const double>;

size_t side_of(const DoublesIn& matrices) {
    require(matrices.ndim() == 3 && matrices.shape(1) == matrices.shape(2),
            "the matrices are k x d x d");
    return matrices.shape(1);
}

// Calls work(matrix, rows), without the GIL, for a span of the matrices' blocks of rows.
template <class Work>
void for_blocks(const nb::slice& slice, size_t matrices, size_t d, Work work) {
    const size_t blocks = round_up(d, kBlockRows) / kBlockRows;
    const Span span = span_of(slice, matrices * blocks);
    nb::gil_scoped_release unlocked;
    for (size_t block = span.first; block < span.end; block++) {
        const size_t first = block % blocks * kBlockRows;
        work(block / blocks, Span{first, std::min(first + kBlockRows, d)});
    }
}

}  // namespace

void define_mixture_parameters(nb::module_& m) {
    m.attr("BLOCK_ROWS") = kBlockRows;
    m.def(
        "precision_factors",
        [](DoublesIn covariances, double largest, Array<double> factors, nb::slice slice) {
            const size_t d = side_of(covariances);
            const Span span = span_of(slice, covariances.shape(0));
            double* to = data_of(factors, covariances.size());
            nb::gil_scoped_release unlocked;
            for (size_t j = span.first; j < span.end; j++)
                precision_factor(covariances.data() + j * d * d, d, largest, to + j * d * d);
        },
        array("covariances"), "largest"_a, array("factors"), "span"_a);
    m.def(
        "times_transpose",
        [](DoublesIn factors, Array<double> products, nb::slice blocks) {
            const size_t d = side_of(factors);
            double* to = data_of(products, factors.size());
            for_blocks(blocks, factors.shape(0), d, [&](size_t j, Span rows) {
                times_transpose(factors.data() + j * d * d, d, rows, to + j * d * d);
            });
        },
        array("factors"), array("products"), "blocks"_a);
    m.def(
        "as_floats",
        [](Array<const i64> limbs, size_t limb_bits, Array<double> floats, nb::slice slice) {
            const size_t n = floats.size(), count = limbs.shape(0);
            require(count <= kMostLimbs, "there are too many limbs");
            const u64* sums = (const u64*)data_of(limbs, count * n);
            const Span span = span_of(slice, n);
            nb::gil_scoped_release unlocked;
            for (size_t i = span.first; i < span.end; i++)
                floats.data()[i] = as_float(sums + i, n, count, limb_bits);
        },
        array("limbs"), "limb_bits"_a, array("floats"), "span"_a);
    m.def(
        "covariance_matrices",
        [](const Moments& moments, DoublesIn counts, DoublesIn shifts, Array<double> covariances,
           nb::slice blocks) {
            require(moments.shape != kDiagonal, "diagonal moments make no matrices");
            const size_t d = moments.d, owners = moments.owners();
            const double *count = data_of(counts, owners), *shift = data_of(shifts, owners * d);
            double* to = data_of(covariances, owners * d * d);
            for_blocks(blocks, owners, d, [&](size_t j, Span rows) {
                covariance_rows(moments, j, count[j], shift + j * d, rows, to + j * d * d);
            });
        },
        "moments"_a, array("counts"), array("shifts"), array("covariances"), "blocks"_a);
    m.def(
        "full_panels",
        [](DoublesIn centred, DoublesIn factors, DoublesIn scales, Array<float> panels,
           Array<double> squares, nb::slice blocks) {
            const size_t d = side_of(factors), k = factors.shape(0), slots = round_up(k, kGroup);
            const FullPanels full{k,
                                  d,
                                  data_of(centred, k * d),
                                  factors.data(),
                                  data_of(scales, d),
                                  data_of(panels, slots * d * (d + 3) / 2),
                                  data_of(squares, k * d)};
            for_blocks(blocks, slots / kGroup, d,
                       [&](size_t group, Span entries) { full.fill(group, entries); });
        },
        array("centred"), array("factors"), array("scales"), array("panels"), array("squares"),
        "blocks"_a);
}

}  // namespace gpukm::GPUKM_ISA
