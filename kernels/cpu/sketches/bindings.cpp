// The Python bindings of the sketches.

#include <bit>

#include "common/arguments.h"
#include "common/base.h"
#include "sketches/hadamard.h"
#include "sketches/sparsify.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
void define_sparsify(nb::module_ m) {
    m.def(
        "sparsify",
        [](const OwnedRows& rows, nb::slice slice, u64 key, u64 start, double floor, double slope,
           Array<Real> values, Array<i32> columns, Array<i32> counts) {
            const Span span = span_of(slice, rows.n);
            const size_t entries = rows.sparse() ? rows.offset(span.end) - rows.offset(span.first)
                                                 : (span.end - span.first) * rows.d;
            nb::gil_scoped_release unlocked;
            return sparsify(typed<Real>(rows), span, {key, start, floor, slope},
                            data_of(values, entries), data_of(columns, entries),
                            data_of(counts, rows.n));
        },
        "rows"_a, "span"_a, "key"_a, "start"_a, "floor"_a, "slope"_a, array("values"),
        array("columns"), array("counts"));
}

template <class Real>
void define_hadamard(nb::module_ m) {
    m.def(
        "project_hadamard",
        [](const OwnedRows& rows, nb::slice slice, Array<const double> signs,
           Array<const i32> outputs, int row_bits, int lowest_exponent, double scale,
           Array<Real> result) {
            require(!rows.sparse(), "the rows must be dense");
            const size_t dim = outputs.size();
            for (size_t j = 0; j < dim; j++)
                require(size_t(outputs.data()[j]) < std::bit_ceil(rows.d),
                        "there is no such output");
            const Span span = span_of(slice, rows.n);
            const Hadamard plan{data_of(signs, rows.d), outputs.data(), dim, row_bits,
                                lowest_exponent,        scale};
            nb::gil_scoped_release unlocked;
            project_hadamard(typed<Real>(rows), span, plan, data_of(result, rows.n * dim));
        },
        "rows"_a, "span"_a, array("signs"), array("outputs"), "row_bits"_a, "lowest_exponent"_a,
        "scale"_a, array("result"));
}

void define_sketches(nb::module_ m) {
    define_sparsify<float>(m.def_submodule("float32"));
    define_sparsify<double>(m.def_submodule("float64"));
    define_hadamard<float>(m.def_submodule("float32"));
    define_hadamard<double>(m.def_submodule("float64"));
}

}  // namespace gpukm::GPUKM_ISA
