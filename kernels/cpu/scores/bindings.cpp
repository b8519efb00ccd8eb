// The Python bindings of the silhouette's kernels. Each call checks its arguments, and then works
// without the GIL.

#include <algorithm>

#include "common/arguments.h"
#include "common/base.h"
#include "common/pool.h"
#include "scores/distance_table.h"

namespace gpukm::GPUKM_ISA {

inline void check_pair(const DistanceTable& table, const Rows& rows, const Rows& points,
                       bool sparse) {
    require(rows.d == table.d && points.d == table.d && rows.type == points.type &&
                rows.sparse() == sparse && points.sparse() == sparse,
            "the rows and the points must be of one kind");
}

void define_scores(nb::module_ m) {
    nb::class_<DistanceTable>(m, "DistanceTable")
        .def(
            "__init__",
            [](DistanceTable* self, int metric, int dropped_bits, size_t d,
               Array<const double> origin) {
                require(metric >= 0 && metric <= int(PairMetric::kChebyshev),
                        "there is no such metric");
                require(dropped_bits >= 0 && dropped_bits <= 52, "a float64 has no such bits");
                const PairRule rule(PairMetric(metric), dropped_bits);
                require(!origin.is_valid() || adds_squares(rule.measure()),
                        "a product gives squares only");
                new (self) DistanceTable(rule, data_of(origin, d), d);
            },
            "metric"_a, "dropped_bits"_a, "d"_a, optional_array("origin"))
        .def("fill_dense",
             [](DistanceTable& self, nb::handle tasks, const OwnedRows& rows,
                const OwnedRows& points) {
                 check_pair(self, rows, points, false);
                 const auto fill = rows.type == Rows::kFloat64 ? &DistanceTable::fill_dense<double>
                                                               : &DistanceTable::fill_dense<float>;
                 nb::gil_scoped_release unlocked;
                 (self.*fill)(threads_of(tasks), rows, points, &rows == &points);
             })
        .def("fill_sparse",
             [](DistanceTable& self, nb::handle tasks, const OwnedRows& rows,
                const OwnedRows& points, const OwnedRows& centred_rows,
                const OwnedRows& centred_points) {
                 check_pair(self, rows, points, true);
                 check_pair(self, typed<double>(centred_rows), centred_points, true);
                 require(centred_rows.n == rows.n && centred_points.n == points.n,
                         "each row needs a centred one");
                 const auto fill = rows.type == Rows::kFloat64 ? &DistanceTable::fill_sparse<double>
                                                               : &DistanceTable::fill_sparse<float>;
                 nb::gil_scoped_release unlocked;
                 (self.*fill)(threads_of(tasks), rows, points, centred_rows, centred_points);
             })
        .def(
            "add",
            [](const DistanceTable& self, nb::handle tasks, Array<const i32> clusters,
               Array<const i32> offsets, Array<const i32> rows, Array<const double> weights,
               bool transposed, Array<double> totals) {
                const size_t count = clusters.size(), entries = rows.size();
                const Members members{count, clusters.data(), data_of(offsets, count + 1),
                                      rows.data(), data_of(weights, entries)};
                require(totals.ndim() == 2 &&
                            totals.shape(1) == (transposed ? self.rows() : self.points()),
                        "the totals are [cluster, point]");
                require(
                    all_below(members.clusters, count, totals.shape(0)) &&
                        all_below(members.offsets, count + 1, entries + 1) &&
                        all_below(members.rows, entries, transposed ? self.points() : self.rows()),
                    "the members are out of range");
                nb::gil_scoped_release unlocked;
                self.add(threads_of(tasks), members, transposed, totals.data());
            },
            "tasks"_a, array("clusters"), array("offsets"), array("rows"), array("weights"),
            "transposed"_a, array("totals"));
}

}  // namespace gpukm::GPUKM_ISA
