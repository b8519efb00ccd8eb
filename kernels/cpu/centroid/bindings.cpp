// The Python bindings of the kernels of the methods with centres.

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "centroid/assign.h"
#include "centroid/bounds.h"
#include "centroid/few_columns.h"
#include "centroid/k_nearest.h"
#include "centroid/nearest_center.h"
#include "centroid/seeding.h"
#include "common/arguments.h"
#include "common/base.h"
#include "common/centering.h"
#include "common/centers.h"
#include "common/quantize.h"
#include "common/recenter.h"
#include "common/screens.h"
#include "common/sums.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
const Rows& screened_by(const Centers<Real>& centers, const OwnedRows& rows) {
    require(rows.d == centers.d && rows.sparse() == (centers.screen == kSparse),
            "the centres were not laid out for these rows");
    return typed<Real>(rows);
}

inline CodedRows coded_rows(const Rows& rows, const Array<i8>& codes, const Array<float>& terms) {
    require(codes.is_valid() == terms.is_valid(), "codes and terms go together");
    return {data_of(codes, rows.n * code_bytes(rows.d)),
            reinterpret_cast<QuantizedTerms*>(
                data_of(terms, rows.n * sizeof(QuantizedTerms) / sizeof(float)))};
}

template <class T>
Sums sums_of(const Array<T>& limbs, double value_scale, double weight_scale) {
    require(limbs.ndim() == 3 && limbs.shape(2) > 1, "sums are [limb, cluster, column or weight]");
    return {(u64*)limbs.data(), limbs.shape(0), limbs.shape(1),
            limbs.shape(2) - 1, value_scale,    weight_scale};
}

template <class Real>
void define_centers(nb::module_ m) {
    nb::class_<Centering<Real>>(m, "Centering")
        .def("__init__", [](Centering<Real>* self, const OwnedRows& rows, bool centred) {
            require(!rows.sparse(), "a centring is chosen from dense rows");
            new (self) Centering<Real>(typed<Real>(rows), centred);
        });

    nb::class_<Centers<Real>>(m, "Centers")
        .def("__init__",
             [](Centers<Real>* self, const Centering<Real>& centering, int screen, bool manhattan,
                Array<const i32> order, size_t d, size_t tiles_per_group) {
                 require(order.size() && tiles_per_group, "there must be a centre and a group");
                 require(screen != kInt8 ||
                             (d <= kMostCodedColumns && centering.origin.size() >= d && !manhattan),
                         "the 8-bit screen cannot take these centres");
                 require(
                     screen != kFewColumns ||
                         (d <= kMostFewColumns &&
                          order.size() <= std::min<size_t>(tiles_per_group * kTileLanes, 1 << 24) &&
                          !manhattan),
                     "the kernel for few columns cannot take these centres");
                 new (self) Centers<Real>(centering, ScreenKind(screen), manhattan, order.data(),
                                          order.size(), d, tiles_per_group);
             })
        .def_prop_ro("scale", [](const Centers<Real>& self) { return self.centering.scale; })
        .def(
            "update",
            [](Centers<Real>& self, Array<const Real> centers) {
                const Real* values = data_of(centers, self.k * self.d);
                nb::gil_scoped_release unlocked;
                self.update(values);
            },
            array("centers"))
        .def(
            "equals",
            [](const Centers<Real>& self, Array<const Real> centers) {
                return centers.ndim() == 2 && centers.shape(0) == self.k &&
                       centers.shape(1) == self.d && self.equals(centers.data());
            },
            array("centers"));
}

template <class Real>
void define_screens(nb::module_ m) {
    m.def(
        "quantize",
        [](const OwnedRows& rows, nb::slice slice, const Centering<Real>& centering,
           Array<i8> codes, Array<float> terms) {
            require(!rows.sparse() && centering.origin.size() >= rows.d,
                    "the centring is for other rows");
            const Span span = span_of(slice, rows.n);
            nb::gil_scoped_release unlocked;
            quantize_rows(typed<Real>(rows), span, centering, coded_rows(rows, codes, terms));
        },
        "rows"_a, "span"_a, "centering"_a, array("codes"), array("terms"));

    m.def(
        "assign",
        [](const OwnedRows& rows, nb::slice slice, const Centers<Real>& centers, Array<i32> labels,
           Array<float> upper, Array<float> lower, float reserve, bool bounded, Array<i8> codes,
           Array<float> terms, size_t batch_rows, Array<const double> weights, Array<i64> limbs,
           double value_scale, double weight_scale) {
            const Span span = span_of(slice, rows.n);
            require(batch_rows > 0, "a batch needs a row");
            require(!bounded || centers.screen != kInt8 || codes.is_valid(),
                    "the rows' codes are missing");
            const Bounds bounds{data_of(labels, rows.n), data_of(upper, rows.n),
                                data_of(lower, rows.n * centers.groups), reserve};
            std::optional<RowMover<Real>> mover;
            if (limbs.is_valid()) {
                const Sums sums = sums_of(limbs, value_scale, weight_scale);
                require(sums.k == centers.k && sums.d == rows.d, "the sums are for other centres");
                mover.emplace(rows, data_of(weights, rows.n), sums);
            }
            Assignment<Real> assignment(screened_by(centers, rows), centers, bounds, bounded,
                                        coded_rows(rows, codes, terms), batch_rows,
                                        mover ? &*mover : nullptr);
            nb::gil_scoped_release unlocked;
            const PairCounts counts = assignment.run(span);
            return std::tuple(counts.screened, counts.refined, counts.rechecked);
        },
        "rows"_a, "span"_a, "centers"_a, array("labels"), array("upper"), array("lower"),
        "reserve"_a, "bounded"_a, optional_array("codes"), optional_array("terms"), "batch_rows"_a,
        optional_array("weights") = nb::none(), optional_array("limbs") = nb::none(),
        "value_scale"_a = 0.0, "weight_scale"_a = 0.0);

    m.def(
        "try_seeds",
        [](const OwnedRows& rows, nb::slice slice, const Centers<Real>& candidates, Array<i8> codes,
           Array<float> terms, Array<const double> nearest, Array<double> trials) {
            require(candidates.center_tiles == 1, "there are too many candidates");
            require(candidates.screen != kInt8 || codes.is_valid(), "the rows' codes are missing");
            const Span span = span_of(slice, rows.n);
            nb::gil_scoped_release unlocked;
            try_seeds(screened_by(candidates, rows), span, candidates,
                      coded_rows(rows, codes, terms), data_of(nearest, rows.n),
                      data_of(trials, candidates.k * rows.n));
        },
        "rows"_a, "span"_a, "candidates"_a, optional_array("codes"), optional_array("terms"),
        array("nearest"), array("trials"));

    m.def(
        "pairs_within",
        [](const OwnedRows& rows, nb::slice slice, const Centers<Real>& centers,
           Array<const double> limits, size_t batch_rows, size_t most) {
            require(batch_rows > 0, "a batch needs a row");
            const Span span = span_of(slice, rows.n);
            PairList pairs;
            {
                nb::gil_scoped_release unlocked;
                pairs = pairs_within(screened_by(centers, rows), span, centers,
                                     data_of(limits, rows.n), batch_rows, most);
            }
            return std::tuple(array_of(std::move(pairs.rows)), array_of(std::move(pairs.centers)),
                              array_of(std::move(pairs.distances)));
        },
        "rows"_a, "span"_a, "centers"_a, array("limits"), "batch_rows"_a, "most"_a);

    m.def(
        "pair_bounds",
        [](const OwnedRows& rows, const Centers<Real>& centers, Array<double> lower,
           Array<double> upper) {
            pair_bounds(screened_by(centers, rows), centers, data_of(lower, rows.n * centers.k),
                        data_of(upper, rows.n * centers.k));
        },
        "rows"_a, "centers"_a, array("lower"), array("upper"));
}

template <class Real>
void define_k_nearest(nb::module_ m) {
    m.def(
        "k_nearest",
        [](const OwnedRows& rows, nb::slice slice, const Centers<Real>& centers, int measure,
           Array<const double> prices, Array<const double> weights, size_t batch_rows,
           Array<double> distances, Array<i32> indices) {
            const size_t count = indices.ndim() == 2 ? indices.shape(1) : 0;
            require(count > 0 && count <= centers.k, "the count must be from 1 to k");
            require(batch_rows > 0, "a batch needs a row");
            require(std::is_sorted(centers.center_in.begin(), centers.center_in.end()),
                    "the centres must be in their own order");
            const NearestQuery query{count,
                                     Measure(measure),
                                     data_of(prices, centers.k),
                                     data_of(weights, rows.n),
                                     data_of(distances, rows.n * count),
                                     data_of(indices, rows.n * count)};
            const Span span = span_of(slice, rows.n);
            nb::gil_scoped_release unlocked;
            KNearest<Real>(screened_by(centers, rows), centers, query, batch_rows).run(span);
        },
        "rows"_a, "span"_a, "centers"_a, "measure"_a, optional_array("prices"),
        optional_array("weights"), "batch_rows"_a, array("distances"), array("indices"));
}

template <class Real>
void define_sums(nb::module_ m) {
    m.def(
        "move_rows",
        [](const OwnedRows& rows, nb::slice slice, Array<const double> weights,
           Array<const i32> old, Array<const i32> labels, nb::slice clusters, Array<i64> limbs,
           double value_scale, double weight_scale) {
            const Sums sums = sums_of(limbs, value_scale, weight_scale);
            require(sums.d == rows.d, "the sums are for other rows");
            const Span span = span_of(slice, rows.n), owned = span_of(clusters, sums.k);
            nb::gil_scoped_release unlocked;
            move_rows<Real>(typed<Real>(rows), span, data_of(weights, rows.n), data_of(old, rows.n),
                            data_of(labels, rows.n), owned, sums);
        },
        "rows"_a, "span"_a, optional_array("weights"), optional_array("old"), array("labels"),
        "clusters"_a, array("limbs"), "value_scale"_a, "weight_scale"_a);

    m.def(
        "recenter",
        [](Array<const i64> limbs, double value_scale, double weight_scale, nb::slice clusters,
           bool spherical, Array<Real> centers, Array<double> shifts) {
            const Sums sums = sums_of(limbs, value_scale, weight_scale);
            const Span span = span_of(clusters, sums.k);
            nb::gil_scoped_release unlocked;
            return recenter(sums, span, spherical, data_of(centers, sums.k * sums.d),
                            data_of(shifts, sums.k));
        },
        array("limbs"), "value_scale"_a, "weight_scale"_a, "clusters"_a, "spherical"_a,
        array("centers"), array("shifts"));
}

inline void define_draws(nb::module_ m) {
    m.def(
        "draw_rows",
        [](Array<const double> values, Array<const double> weights, Array<const double> uniforms,
           Array<i64> rows) {
            require(weights.size() > 0, "there is no row to draw");
            draw_rows(data_of(values, weights.size()), weights.data(), weights.size(),
                      data_of(uniforms, 2 * rows.size()), rows.size(), rows.data());
        },
        optional_array("values"), array("weights"), array("uniforms"), array("rows"));

    m.def(
        "draw_by_cost",
        [](nb::slice slice, Array<const double> costs, Array<const double> weights, u64 key,
           u64 start, double unit) {
            const Span span = span_of(slice, costs.size());
            std::vector<i64> drawn;
            {
                nb::gil_scoped_release unlocked;
                drawn = draw_by_cost(span, costs.data(), data_of(weights, costs.size()), key, start,
                                     unit);
            }
            return array_of(std::move(drawn));
        },
        "span"_a, array("costs"), optional_array("weights"), "key"_a, "start"_a, "unit"_a);

    m.def(
        "strand_total",
        [](Array<const double> values, Array<const double> weights) {
            return strand_total(values.data(), data_of(weights, values.size()), values.size());
        },
        array("values"), array("weights"));
}

void define_centroid(nb::module_ m) {
    define_draws(m);
    define_centers<float>(m.def_submodule("float32"));
    define_centers<double>(m.def_submodule("float64"));
    define_screens<float>(m.def_submodule("float32"));
    define_screens<double>(m.def_submodule("float64"));
    define_k_nearest<float>(m.def_submodule("float32"));
    define_k_nearest<double>(m.def_submodule("float64"));
    define_sums<float>(m.def_submodule("float32"));
    define_sums<double>(m.def_submodule("float64"));
}

}  // namespace gpukm::GPUKM_ISA
