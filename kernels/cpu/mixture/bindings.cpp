// The Python bindings of the mixtures' kernels. Each call checks its arguments, and then works
// without the GIL.

#include "common/arguments.h"
#include "common/base.h"
#include "mixture/components.h"
#include "mixture/expectation.h"
#include "mixture/moments.h"

namespace gpukm::GPUKM_ISA {

using DoublesIn = Array<const double>;
using FloatsIn = Array<const float>;

inline Shape shape_of(int number) {
    require(number >= kDiagonal && number <= kFull, "there is no such shape");
    return Shape(number);
}

inline const Rows& dense_of_width(const OwnedRows& rows, size_t d) {
    require(!rows.sparse() && rows.d == d && rows.n <= UINT32_MAX,
            "the rows do not suit the means");
    return rows;
}

inline void define_operands(nb::module_& m) {
    // Python keeps the arrays alive.
    nb::class_<Components>(m, "Components")
        .def(
            "__init__",
            [](Components* self, int shape, DoublesIn means, DoublesIn factors, DoublesIn log_peaks,
               DoublesIn origin, DoublesIn scales, FloatsIn whitening, FloatsIn panels,
               FloatsIn terms, float tolerance) {
                require(means.ndim() == 2 && means.size(), "the means are k x d");
                Components& own = *new (self) Components{};
                own.shape = shape_of(shape), own.k = means.shape(0), own.d = means.shape(1);
                require(whitening.is_valid() == (own.shape == kTied), "only a tied factor whitens");
                const size_t slots = round_up(own.k, kGroup);
                own.means = means.data();
                own.factors =
                    data_of(factors, (own.shape == kTied ? 1 : own.k) * own.factor_size());
                own.log_peaks = data_of(log_peaks, own.k);
                own.origin = data_of(origin, own.d), own.scales = data_of(scales, own.d);
                own.whitening = data_of(whitening, own.d * own.d);
                own.panels = data_of(panels, slots * own.steps());
                own.terms = data_of(terms, slots * 3), own.tolerance = tolerance;
                own.tiles_to_skip = std::make_shared<std::atomic<int>>(0);
            },
            "shape"_a, array("means"), array("factors"), array("log_peaks"), array("origin"),
            array("scales"), optional_array("whitening"), array("panels"), array("terms"),
            "tolerance"_a);

    nb::class_<Moments>(m, "Moments")
        .def(
            "__init__",
            [](Moments* self, int shape, DoublesIn centers, Array<i64> firsts, Array<i64> seconds,
               double scale, double weight_scale, size_t limbs, size_t limb_bits) {
                require(centers.ndim() == 2 && centers.size(), "the centres are k x d");
                require(limbs >= 2 && limbs <= kMostLimbs, "there are too few or too many limbs");
                Moments& own = *new (self) Moments{shape_of(shape),
                                                   centers.shape(0),
                                                   centers.shape(1),
                                                   centers.data(),
                                                   scale,
                                                   weight_scale,
                                                   limbs,
                                                   limb_bits,
                                                   nullptr,
                                                   nullptr};
                own.firsts = (u64*)data_of(firsts, limbs * own.k * (own.d + 1));
                own.seconds = (u64*)data_of(seconds, limbs * own.owners() * own.entries());
            },
            "shape"_a, array("centers"), array("firsts"), array("seconds"), "scale"_a,
            "weight_scale"_a, "limbs"_a, "limb_bits"_a);
}

void define_mixture_parameters(nb::module_& m);

void define_mixture(nb::module_ parent) {
    nb::module_ m = parent.def_submodule("mixture");
    define_operands(m);
    define_mixture_parameters(m);
    m.def(
        "posterior",
        [](const OwnedRows& given, nb::slice slice, const Components& components, Array<i32> labels,
           Array<double> probabilities, Array<double> log_densities,
           Array<double> responsibilities) {
            const Rows& rows = dense_of_width(given, components.d);
            const Span span = span_of(slice, rows.n);
            const Posterior posterior{data_of(labels, rows.n), data_of(probabilities, rows.n),
                                      data_of(log_densities, rows.n)};
            double* table = data_of(responsibilities, rows.n * components.k);
            nb::gil_scoped_release unlocked;
            find_posterior(rows, span, components, posterior, table);
        },
        "rows"_a, "span"_a, "components"_a, array("labels"), array("probabilities"),
        array("log_densities"), optional_array("responsibilities"));
    m.def(
        "add_moments",
        [](const OwnedRows& given, DoublesIn weights, const Components& components,
           Array<double> log_densities, nb::slice slice, const Moments& moments,
           size_t most_waiting) {
            const Rows& rows = dense_of_width(given, components.d);
            require(moments.k == components.k && moments.d == rows.d, "the moments are of others");
            const Span span = span_of(slice, rows.n);
            const double* own_weights = data_of(weights, rows.n);
            double* densities = data_of(log_densities, rows.n);
            nb::gil_scoped_release unlocked;
            add_moments(rows, span, own_weights, components, moments, most_waiting, densities);
        },
        "rows"_a, optional_array("weights"), "components"_a, array("log_densities"), "span"_a,
        "moments"_a, "most_waiting"_a);
    m.def(
        "add_given_moments",
        [](const OwnedRows& given, DoublesIn weights, Array<const i32> pair_rows,
           Array<const i32> labels, DoublesIn responsibilities, nb::slice triangle_rows,
           nb::slice slice, const Moments& moments, size_t most_waiting) {
            const Rows& rows = dense_of_width(given, moments.d);
            const size_t n = labels.size();
            const GivenPairs pairs{data_of(pair_rows, n), labels.data(),
                                   data_of(responsibilities, n)};
            const Span span = span_of(slice, n), triangle = span_of(triangle_rows, moments.d);
            const double* own_weights = data_of(weights, rows.n);
            nb::gil_scoped_release unlocked;
            add_given_moments(rows, own_weights, pairs, span, moments, triangle, most_waiting);
        },
        "rows"_a, optional_array("weights"), optional_array("pair_rows"), array("labels"),
        optional_array("responsibilities"), "triangle_rows"_a, "span"_a, "moments"_a,
        "most_waiting"_a);
}

}  // namespace gpukm::GPUKM_ISA
