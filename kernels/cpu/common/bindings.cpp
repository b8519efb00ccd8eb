// The Python bindings of the reference distance, and of what any method sums over its rows.

#include <algorithm>
#include <optional>
#include <utility>

#include "common/arguments.h"
#include "common/axes.h"
#include "common/base.h"
#include "common/centering.h"
#include "common/quantize.h"
#include "common/recenter.h"
#include "common/reference.h"
#include "common/screen_arguments.h"
#include "common/stats.h"

namespace gpukm::GPUKM_ISA {

template <class Real, class Out>
void define_distances(nb::module_ m) {
    m.def(
        "distances",
        [](const OwnedRows& rows, nb::slice slice, Array<const Real> centers,
           Array<const double> norms, int measure, double scale, Array<Out> out) {
            require(!rows.sparse() || norms.is_valid(), "sparse rows need the centres' norms");
            const Span span = span_of(slice, rows.n);
            const size_t k = centers.size() / rows.d;
            nb::gil_scoped_release unlocked;
            distances(typed<Real>(rows), span, data_of(centers, k * rows.d), data_of(norms, k), k,
                      Measure(measure), scale, data_of(out, rows.n * k));
        },
        "rows"_a, "span"_a, array("centers"), optional_array("norms"), "measure"_a, "scale"_a,
        array("out"));
}

template <class Real>
void define_reference(nb::module_ m) {
    m.def(
        "norms",
        [](Array<const Real> centers, bool manhattan, Array<double> out) {
            require(centers.ndim() == 2, "centres are k x d");
            norms(centers.data(), centers.shape(0), centers.shape(1), manhattan,
                  data_of(out, centers.shape(0)));
        },
        array("centers"), "manhattan"_a, array("out"));

    m.def(
        "costs",
        [](const OwnedRows& rows, nb::slice slice, Array<const Real> centers,
           Array<const double> norms, Array<const i32> labels, int measure, Array<double> out) {
            require(!rows.sparse() || norms.is_valid(), "sparse rows need the centres' norms");
            const Span span = span_of(slice, rows.n);
            const size_t k = centers.size() / rows.d;
            const i32* own = data_of(labels, rows.n);
            nb::gil_scoped_release unlocked;
            u32 highest = 0;
            for (size_t row = span.first; own && row < span.end; row++)
                highest = std::max<u32>(highest, own[row]);
            require(highest < k, "a label has no centre");
            costs(typed<Real>(rows), span, data_of(centers, k * rows.d), data_of(norms, k), own,
                  Measure(measure), data_of(out, rows.n));
        },
        "rows"_a, "span"_a, array("centers"), optional_array("norms"), optional_array("labels"),
        "measure"_a, array("out"));

    define_distances<Real, float>(m);
    define_distances<Real, double>(m);

    m.def(
        "unit_rows",
        [](const OwnedRows& rows, nb::slice slice, Array<Real> out) {
            const Span span = span_of(slice, rows.n);
            nb::gil_scoped_release unlocked;
            unit_rows(typed<Real>(rows), span, data_of(out, rows.stored()));
        },
        "rows"_a, "span"_a, array("out"));
}

inline void define_totals(nb::module_ m) {
    m.def("extent_bits", [](const OwnedRows& rows, nb::slice slice) {
        const Span span = span_of(slice, rows.stored());
        nb::gil_scoped_release unlocked;
        return extent_bits(rows, span);
    });

    m.def(
        "exact_total",
        [](Array<const double> values, Array<const double> weights, nb::slice slice) {
            const Span span = span_of(slice, values.size());
            ExactTotal total;
            {
                nb::gil_scoped_release unlocked;
                total = exact_total(values.data(), data_of(weights, values.size()), span);
            }
            return nb::bytes(total.data(), sizeof total);
        },
        array("values"), optional_array("weights"), "span"_a);

    m.def(
        "ordered_total",
        [](Array<const double> values) { return ordered_total(values.data(), values.size()); },
        array("values"));
}

inline void define_centering(nb::module_ m) {
    nb::class_<Centering>(m, "Centering")
        .def(
            "__init__",
            [](Centering* self, const OwnedRows& rows, bool centred, Array<const float> axes) {
                const float* matrix = data_of(axes, rows.d * kAxisCount);
                require(!matrix || (centred && !rows.sparse() && rows.d <= kMostProjectedColumns),
                        "these rows cannot be projected");
                std::optional<Axes> checked;
                if (matrix) checked.emplace(matrix, rows.d);
                new (self) Centering(rows, centred);
                if (matrix) self->axes.emplace(std::move(*checked));
            },
            "rows"_a, "centred"_a, optional_array("axes"))
        .def_prop_ro("has_axes", [](const Centering& self) { return self.axes.has_value(); })
        .def("use_optional_product", &Centering::use_optional_product)
        .def("coded_bytes", CodedRows::size)
        .def(
            "quantize",
            [](const Centering& self, const OwnedRows& rows, nb::slice slice, Array<i8> codes) {
                require(!rows.sparse(), "the rows must be dense");
                const Span span = span_of(slice, rows.n);
                nb::gil_scoped_release unlocked;
                Quantizer(centered_by(self, rows), self).run(span, coded_rows(self, rows, codes));
            },
            "rows"_a, "span"_a, array("codes"));
}

void define_common(nb::module_ m) {
    define_centering(m);
    define_totals(m);
    define_reference<float>(m.def_submodule("float32"));
    define_reference<double>(m.def_submodule("float64"));
}

}  // namespace gpukm::GPUKM_ISA
