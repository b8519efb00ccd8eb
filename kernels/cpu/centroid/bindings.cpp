// The Python bindings of the kernels of the methods with centres.

#include <algorithm>
#include <atomic>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "centroid/assign.h"
#include "centroid/bounds.h"
#include "centroid/centers.h"
#include "centroid/few_columns.h"
#include "centroid/seeding.h"
#include "centroid/shortlists.h"
#include "centroid/thread_sums.h"
#include "common/arguments.h"
#include "common/base.h"
#include "common/centering.h"
#include "common/recenter.h"
#include "common/screen_arguments.h"
#include "common/sums.h"
#include "common/team.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <class T>
Sums sums_of(const Array<T>& limbs, double value_scale, double weight_scale) {
    require(limbs.ndim() == 3 && limbs.shape(2) > 1, "sums are [limb, cluster, column or weight]");
    return {(u64*)limbs.data(), limbs.shape(0), limbs.shape(1),
            limbs.shape(2) - 1, value_scale,    weight_scale};
}

template <class Real>
void define_centers(nb::module_ m) {
    nb::class_<Centers<Real>>(m, "Centers")
        .def(
            "__init__",
            [](Centers<Real>* self, const Centering& centering, int screen, bool manhattan,
               Array<const i32> order, size_t panels_per_group) {
                require(order.size() && panels_per_group, "there must be a centre and a group");
                require(centering.is_double == std::is_same_v<Real, double>,
                        "the centring is for other centres");
                const Measure measure = manhattan ? kManhattan : kSquared;
                check_screen(screen, centering, measure);
                require(
                    screen != kFewColumns ||
                        (centering.d <= kMostFewColumns && !manhattan &&
                         order.size() <= std::min<size_t>(panels_per_group * kTileLanes, 1 << 24)),
                    "the kernel for few columns cannot take these centres");
                new (self) Centers<Real>(centering, Screen(screen), measure,
                                         {order.data(), order.size()}, panels_per_group);
            },
            nb::keep_alive<1, 2>())
        .def_prop_ro("scale", [](const Centers<Real>& self) { return self.centering.scale; })
        .def(
            "update",
            [](Centers<Real>& self, nb::handle map_tasks, double panel_nanoseconds,
               Array<const Real> centers) {
                const Real* values = data_of(centers, self.k * self.d);
                run_loop(map_tasks, self.count, panel_nanoseconds,
                         [&](Span panels, size_t) { self.update(values, panels); });
                self.end_update();
            },
            "map_tasks"_a, "panel_nanoseconds"_a, array("centers"))
        .def(
            "equals",
            [](const Centers<Real>& self, Array<const Real> centers) {
                return centers.ndim() == 2 && centers.shape(0) == self.k &&
                       centers.shape(1) == self.d && self.equals(centers.data());
            },
            array("centers"));
}

template <class Real>
void define_assignment(nb::module_ m) {
    m.def(
        "assign",
        [](nb::handle map_tasks, double nanoseconds, const OwnedRows& rows,
           const Centers<Real>& centers, Array<i32> labels, Array<float> upper, Array<float> lower,
           float reserve, bool bounded, Array<i8> codes, size_t batch_rows,
           Array<const double> weights, Array<i64> limbs, double value_scale, double weight_scale,
           size_t threads) {
            require(batch_rows > 0, "a batch needs a row");
            require(!bounded || centers.screen != kInt8 || codes.is_valid(),
                    "the rows' codes are missing");
            const Bounds bounds{data_of(labels, rows.n), data_of(upper, rows.n),
                                data_of(lower, rows.n * centers.groups), reserve};
            const CodedRows coded = coded_rows(centers.centering, rows, codes);
            std::optional<ThreadSums> totals;
            if (limbs.is_valid()) {
                const Sums sums = sums_of(limbs, value_scale, weight_scale);
                require(sums.k == centers.k && sums.d == rows.d, "the sums are for other centres");
                totals.emplace(sums, threads);
            }
            std::atomic<size_t> screened = 0, refined = 0, rechecked = 0;
            run_loop(map_tasks, rows.n, nanoseconds, [&](Span span, size_t thread) {
                std::optional<RowMover<Real>> mover;
                if (totals) mover.emplace(rows, data_of(weights, rows.n), totals->of(thread));
                Assignment<Real> assignment(screened_by(centers, rows), centers, bounds, bounded,
                                            coded, batch_rows, mover ? &*mover : nullptr);
                const PairCounts counts = assignment.run(span);
                screened += counts.screened, refined += counts.refined;
                rechecked += counts.rechecked;
            });
            if (totals) totals->gather(map_tasks);
            return std::tuple(screened.load(), refined.load(), rechecked.load());
        },
        "map_tasks"_a, "nanoseconds"_a, "rows"_a, "centers"_a, array("labels"), array("upper"),
        array("lower"), "reserve"_a, "bounded"_a, optional_array("codes"), "batch_rows"_a,
        optional_array("weights") = nb::none(), optional_array("limbs") = nb::none(),
        "value_scale"_a = 0.0, "weight_scale"_a = 0.0, "threads"_a = 1);
}

template <class Real>
void define_sums(nb::module_ m) {
    // With `threads`, a task takes some rows, and each thread has its own sums. With 0, a task
    // takes some clusters, and looks at the labels of all the rows in `span`.
    m.def(
        "move_rows",
        [](nb::handle map_tasks, double nanoseconds, const OwnedRows& rows, nb::slice slice,
           Array<const double> weights, Array<const i32> old, Array<const i32> labels,
           Array<i64> limbs, double value_scale, double weight_scale, size_t threads) {
            const Sums sums = sums_of(limbs, value_scale, weight_scale);
            require(sums.d == rows.d, "the sums are for other rows");
            const Span all = span_of(slice, rows.n);
            ThreadSums totals(sums, threads);
            const size_t items = threads ? all.end - all.first : sums.k;
            run_loop(map_tasks, items, nanoseconds, [&](Span task, size_t thread) {
                const Span span =
                    threads ? Span{all.first + task.first, all.first + task.end} : all;
                move_rows<Real>(typed<Real>(rows), span, data_of(weights, rows.n),
                                data_of(old, rows.n), data_of(labels, rows.n),
                                threads ? Span{0, sums.k} : task, totals.of(threads ? thread : 0));
            });
            totals.gather(map_tasks);
        },
        "map_tasks"_a, "nanoseconds"_a, "rows"_a, "span"_a, optional_array("weights"),
        optional_array("old"), array("labels"), array("limbs"), "value_scale"_a, "weight_scale"_a,
        "threads"_a);

    // Returns how many clusters are empty.
    m.def(
        "recenter",
        [](nb::handle map_tasks, double nanoseconds, Array<const i64> limbs, double value_scale,
           double weight_scale, bool spherical, Array<Real> centers, Array<double> shifts) {
            const Sums sums = sums_of(limbs, value_scale, weight_scale);
            std::atomic<size_t> empty = 0;
            run_loop(map_tasks, sums.k, nanoseconds, [&](Span span, size_t) {
                empty += recenter(sums, span, spherical, data_of(centers, sums.k * sums.d),
                                  data_of(shifts, sums.k));
            });
            return empty.load();
        },
        "map_tasks"_a, "nanoseconds"_a, array("limbs"), "value_scale"_a, "weight_scale"_a,
        "spherical"_a, array("centers"), array("shifts"));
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
        "weighted_total",
        [](Array<const double> values, Array<const double> weights) {
            return weighted_total(values.data(), data_of(weights, values.size()), values.size());
        },
        array("values"), array("weights"));
}

void define_centroid(nb::module_ m) {
    define_draws(m);
    define_centers<float>(m.def_submodule("float32"));
    define_centers<double>(m.def_submodule("float64"));
    define_assignment<float>(m.def_submodule("float32"));
    define_assignment<double>(m.def_submodule("float64"));
    define_sums<float>(m.def_submodule("float32"));
    define_sums<double>(m.def_submodule("float64"));
}

}  // namespace gpukm::GPUKM_ISA
