// The Python bindings of the hierarchy's kernels. Each call checks its arguments, and then works
// without the GIL.

#include <algorithm>
#include <functional>

#include "common/arguments.h"
#include "common/base.h"
#include "common/pool.h"
#include "hierarchy/cheapest_merge.h"
#include "hierarchy/cluster_means.h"
#include "hierarchy/fill_table.h"
#include "hierarchy/mean_index.h"
#include "hierarchy/pair_table.h"
#include "neighbors/index.h"
#include "neighbors/index_search.h"
#include "neighbors/query_batch.h"

namespace gpukm::GPUKM_ISA {

inline Linkage linkage_of(int number) {
    require(number >= kWard && number <= kComplete, "there is no such linkage");
    return Linkage(number);
}

// Checks that the cluster numbers are ascending and below m.
inline Clusters clusters_of(const Array<const i32>& array, size_t m) {
    const Clusters clusters(array.data(), array.size());
    const bool rise = std::ranges::adjacent_find(clusters, std::greater_equal()) == clusters.end();
    require(rise && (clusters.empty() || (clusters[0] >= 0 && size_t(clusters.back()) < m)),
            "clusters must be in rising order, and in range");
    return clusters;
}

inline void define_table(nb::module_& m) {
    nb::class_<PairTable>(m, "PairTable")
        .def(
            "__init__",
            [](PairTable* self, int linkage, Array<double> totals, Array<double> sizes) {
                const size_t m = sizes.size();
                new (self) PairTable(linkage_of(linkage), m, data_of(totals, m * (m - 1) / 2),
                                     sizes.data());
            },
            "linkage"_a, array("totals"), array("sizes"))
        .def(
            "fill",
            [](const PairTable& self, const OwnedRows& rows, nb::slice slice, int measure,
               Array<const double> origin) {
                require(!rows.sparse() && rows.n == self.m, "each cluster needs a dense row");
                const auto fill =
                    rows.type == Rows::kFloat64 ? fill_table<double> : fill_table<float>;
                const Span span = span_of(slice, rows.n);
                nb::gil_scoped_release unlocked;
                fill(self, rows, span, Measure(measure), data_of(origin, rows.d));
            },
            "rows"_a, "span"_a, "measure"_a, array("origin"))
        .def(
            "nearest",
            [](const PairTable& self, nb::handle tasks, Array<const i32> queries,
               Array<double> costs, Array<i32> nearest) {
                nb::gil_scoped_release unlocked;
                nearest_in_table(threads_of(tasks), self, clusters_of(queries, self.m),
                                 data_of(costs, queries.size()), data_of(nearest, queries.size()));
            },
            "tasks"_a, array("queries"), array("costs"), array("nearest"))
        .def(
            "merge",
            [](PairTable& self, nb::handle tasks, Array<const i32> kept,
               Array<const i32> absorbed) {
                require(all_below(data_of(absorbed, kept.size()), kept.size(), self.m),
                        "there is no such cluster");
                nb::gil_scoped_release unlocked;
                merge_in_table(threads_of(tasks), self, clusters_of(kept, self.m), absorbed.data());
            },
            "tasks"_a, array("kept"), array("absorbed"));
}

inline void define_means(nb::module_& m) {
    nb::class_<ClusterMeans>(m, "ClusterMeans")
        .def(
            "__init__",
            [](ClusterMeans* self, const OwnedRows& rows, Array<const i32> members,
               Array<const double> sizes, int linkage, Array<const double> origin,
               const OwnedRows& rounded, Array<double> sums) {
                const size_t m = rounded.n, d = rows.d;
                require(!rows.sparse() && !rounded.sparse() && rounded.d == d &&
                            rounded.type >= Rows::kFloat32 && members.size() == m && m > 1,
                        "each of several clusters needs a dense row and a mean");
                new (self) ClusterMeans(rows, clusters_of(members, rows.n).data(),
                                        data_of(sizes, m), linkage_of(linkage), data_of(origin, d),
                                        rounded, data_of(sums, (m / 2 + 1) * d));
            },
            "rows"_a, array("members"), array("sizes"), "linkage"_a, array("origin"), "rounded"_a,
            array("sums"), nb::keep_alive<1, 2>(), nb::keep_alive<1, 7>(), nb::keep_alive<1, 8>())
        .def("start",
             [](ClusterMeans& self, nb::slice slice) {
                 const Span span = span_of(slice, self.m);
                 nb::gil_scoped_release unlocked;
                 self.start(span);
             })
        .def("compact", [](ClusterMeans& self) { return array_of(self.compact()); });
}

inline void define_mean_index(nb::module_& m) {
    nb::class_<MeanIndex>(m, "MeanIndex")
        .def(
            "__init__",
            [](MeanIndex* self, ClusterMeans& means, Index& index, Array<const i32> live,
               Array<i32> positions) {
                require(
                    index.rows.d == means.d && !index.rows.sparse() && live.size() == index.rows.n,
                    "the index is not that of these means");
                nb::gil_scoped_release unlocked;
                new (self) MeanIndex(means, index, clusters_of(live, means.m).data(),
                                     data_of(positions, means.m));
            },
            "means"_a, "index"_a, array("live"), array("positions"), nb::keep_alive<1, 2>(),
            nb::keep_alive<1, 3>(), nb::keep_alive<1, 5>())
        .def(
            "nearest",
            [](MeanIndex& self, Array<const i32> queries, double share, double tiny, double shrink,
               Array<double> costs, Array<i32> nearest) -> Task* {
                nb::gil_scoped_release unlocked;
                const QueryList list = self.list(clusters_of(queries, self.means.m));
                return new TaskOf(
                    self.index, list,
                    CheapestMerge(self, list, {share, tiny, shrink}, data_of(costs, list.size),
                                  data_of(nearest, list.size)));
            },
            array("queries"), "share"_a, "tiny"_a, "shrink"_a, array("costs"), array("nearest"))
        .def(
            "merge",
            [](MeanIndex& self, Array<const i32> kept, Array<const i32> absorbed) {
                nb::gil_scoped_release unlocked;
                self.merge(clusters_of(kept, self.means.m), data_of(absorbed, kept.size()));
            },
            array("kept"), array("absorbed"));
}

void define_hierarchy(nb::module_ m) {
    define_table(m);
    define_means(m);
    define_mean_index(m);
}

}  // namespace gpukm::GPUKM_ISA
