// The Python bindings of the hierarchy's kernels. Each call checks its arguments, and then works
// without the GIL.

#include <algorithm>
#include <functional>

#include "common/arguments.h"
#include "common/base.h"
#include "hierarchy/fill_table.h"
#include "hierarchy/mean_index.h"
#include "hierarchy/pair_table.h"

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
            [](PairTable* self, int linkage, Array<double> totals, Array<const double> sizes,
               Array<const double> within, Array<const i32> partners) {
                const size_t m = sizes.size();
                new (self) PairTable{linkage_of(linkage),
                                     m,
                                     data_of(totals, m * (m - 1) / 2),
                                     sizes.data(),
                                     data_of(within, m),
                                     data_of(partners, m)};
            },
            "linkage"_a, array("totals"), array("sizes"), array("within"), array("partners"))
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
            [](const PairTable& self, Array<const i32> live, Array<const i32> queries,
               Array<double> costs, Array<i32> nearest) {
                const auto search = self.linkage == kWard      ? nearest_in_table<kWard>
                                    : self.linkage == kAverage ? nearest_in_table<kAverage>
                                                               : nearest_in_table<kComplete>;
                nb::gil_scoped_release unlocked;
                search(self, clusters_of(live, self.m), clusters_of(queries, self.m),
                       data_of(costs, queries.size()), data_of(nearest, queries.size()));
            },
            array("live"), array("queries"), array("costs"), array("nearest"))
        .def(
            "combine",
            [](const PairTable& self, Array<const i32> live, nb::slice slice,
               Array<const i32> kept) {
                const Span span = span_of(slice, live.size());
                nb::gil_scoped_release unlocked;
                combine_rows(self, clusters_of(live, self.m), span, clusters_of(kept, self.m));
            },
            array("live"), "span"_a, array("kept"));
}

template <class Real>
void make_means(MeanIndex<Real>* self, const OwnedRows& rows, Array<const i32> members,
                Array<const double> sizes, int linkage, Array<const double> origin,
                const OwnedRows& rounded, Array<Real> writable, Array<double> sums) {
    const size_t m = rounded.n, d = rows.d;
    require(!rows.sparse() && !rounded.sparse() && rounded.d == d && members.size() == m && m > 1,
            "each of several clusters needs a dense row and a mean");
    require(rounded.row_bytes() == d * sizeof(Real) && rounded.data == writable.data(),
            "the means must be given twice");
    new (self) MeanIndex<Real>({rows, clusters_of(members, rows.n).data(), data_of(sizes, m),
                                linkage_of(linkage), data_of(origin, d), rounded,
                                data_of(writable, m * d), data_of(sums, (m / 2 + 1) * d)});
}

template <class Real>
void define_means(nb::module_& m, const char* name) {
    using Self = MeanIndex<Real>;
    nb::class_<Self>(m, name)
        .def("__init__", make_means<Real>, "rows"_a, array("members"), array("sizes"), "linkage"_a,
             array("origin"), "rounded"_a, array("writable"), array("sums"), nb::keep_alive<1, 2>(),
             nb::keep_alive<1, 7>(), nb::keep_alive<1, 9>())
        .def("start",
             [](Self& self, nb::slice slice) {
                 const Span span = span_of(slice, self.means.m);
                 nb::gil_scoped_release unlocked;
                 self.means.start(span);
             })
        .def("center", &Self::center, nb::call_guard<nb::gil_scoped_release>())
        .def("prepare",
             [](Self& self, nb::slice slice) {
                 const Span span = span_of(slice, self.means.m);
                 nb::gil_scoped_release unlocked;
                 self.prepare(span);
             })
        .def(
            "arrange",
            [](Self& self, Array<i32> positions) {
                nb::gil_scoped_release unlocked;
                self.arrange(data_of(positions, self.means.m));
            },
            array("positions"))
        .def(
            "nearest",
            [](const Self& self, Array<const i32> queries, double share, double tiny, double shrink,
               Array<double> costs, Array<i32> nearest) {
                const size_t count = queries.size();
                nb::gil_scoped_release unlocked;
                self.nearest({queries.data(), count}, {share, tiny, shrink}, data_of(costs, count),
                             data_of(nearest, count));
            },
            array("queries"), "share"_a, "tiny"_a, "shrink"_a, array("costs"), array("nearest"))
        .def(
            "merge",
            [](Self& self, Array<const i32> kept, Array<const i32> absorbed) {
                nb::gil_scoped_release unlocked;
                self.merge(clusters_of(kept, self.means.m), data_of(absorbed, kept.size()));
            },
            array("kept"), array("absorbed"));
}

void define_hierarchy(nb::module_ m) {
    define_table(m);
    define_means<float>(m, "Float32Means");
    define_means<double>(m, "Float64Means");
}

}  // namespace gpukm::GPUKM_ISA
