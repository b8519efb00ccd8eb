// The Python bindings of merging one pair of clusters at a time. They are compiled once.

#include "common/arguments.h"
#include "common/base.h"
#include "common/pool.h"
#include "graphs/linkage.h"
#include "graphs/linked_merges.h"
#include "graphs/table_merges.h"

namespace gpukm {
namespace {

using Links = Array<const i32>;
using Values = Array<const double>;

// The caller has checked that no link is a loop, or given twice.
const i32* links_below(const Links& links, size_t n) {
    require(links.size() / 2 <= ContractedGraph::kMostLinks, "the graph has too many links");
    require(all_below(links.data(), links.size(), n), "a number is out of range");
    return links.data();
}

template <class Merges>
size_t run(Merges& self, nb::handle tasks) {
    return without_gil([&] { return self.run(threads_of(tasks)); });
}

}  // namespace

void define_merges(nb::module_ m) {
    m.def(
        "spanning_links",
        [](size_t n, Links links, Array<bool> chosen) {
            const size_t count = links.size() / 2;
            nb::gil_scoped_release unlocked;
            spanning_links(n, count, links_below(links, n), data_of(chosen, count));
        },
        "n"_a, array("links"), array("chosen"));

    nb::class_<LinkedMerges>(m, "LinkedMerges")
        .def(
            "__init__",
            [](LinkedMerges* self, nb::handle tasks, int rule, Links links, Values values,
               Array<i32> made, Array<double> costs) {
                const size_t n = made.size() + 1, count = links.size() / 2, d = values.size() / n;
                const Linkage linkage = Linkage(rule);
                require(d > 0 || !compares_means(linkage), "rows are n x d");
                nb::gil_scoped_release unlocked;
                new (self) LinkedMerges(threads_of(tasks), linkage, n, count, links_below(links, n),
                                        data_of(values, compares_means(linkage) ? n * d : count), d,
                                        made.data(), data_of(costs, n - 1));
            },
            "tasks"_a, "linkage"_a, array("links"), array("values"), array("made"), array("costs"),
            nb::keep_alive<1, 6>(), nb::keep_alive<1, 7>())
        .def("run", run<LinkedMerges>);

    nb::class_<TableMerges>(m, "TableMerges")
        .def(
            "__init__",
            [](TableMerges* self, nb::handle tasks, int rule, Array<double> table, Values sizes,
               Array<i32> pairs, Array<double> costs) {
                const size_t count = sizes.size();
                require(count > 0, "a table needs a cluster");
                nb::gil_scoped_release unlocked;
                new (self) TableMerges(threads_of(tasks), Linkage(rule), count,
                                       data_of(table, count * (count - 1) / 2), sizes.data(),
                                       data_of(pairs, 2 * (count - 1)), data_of(costs, count - 1));
            },
            "tasks"_a, "linkage"_a, array("table"), array("sizes"), array("pairs"), array("costs"),
            nb::keep_alive<1, 4>(), nb::keep_alive<1, 6>(), nb::keep_alive<1, 7>())
        .def("run", run<TableMerges>);
}

}  // namespace gpukm
