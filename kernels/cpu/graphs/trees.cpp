// The Python bindings of the work on trees. It has no vectors, so it is compiled once.

#include <span>
#include <tuple>
#include <utility>

#include "common/arguments.h"
#include "common/base.h"
#include "common/pool.h"
#include "common/threads.h"
#include "graphs/condensed_tree.h"
#include "graphs/first_equal.h"
#include "graphs/forest.h"
#include "graphs/merge_table.h"
#include "graphs/nearest_clusters.h"
#include "graphs/sort_edges.h"

namespace gpukm {
namespace {

std::span<const i32> below(const Array<const i32>& numbers, size_t bound) {
    require(all_below(numbers.data(), numbers.size(), bound), "a number is out of range");
    return {numbers.data(), numbers.size()};
}

void define_forest(nb::module_ m) {
    nb::class_<Forest>(m, "Forest")
        .def(
            "__init__",
            [](Forest* self, nb::handle tasks, Array<const i32> order, Array<const double> cores,
               Array<double> distances, Array<i32> rows, Array<i32> components, Array<i32> edges,
               Array<double> weights) {
                const size_t n = order.size(), listed = n ? rows.size() / n : 0;
                require(listed > 0 && listed <= UINT8_MAX, "a row must list from 1 to 255 others");
                nb::gil_scoped_release unlocked;
                new (self) Forest(
                    threads_of(tasks),
                    {n, listed, order.data(), data_of(cores, n), data_of(distances, n * listed),
                     data_of(rows, n * listed), data_of(components, n), data_of(edges, 2 * (n - 1)),
                     data_of(weights, n - 1)});
            },
            "tasks"_a, array("order"), array("cores"), array("distances"), array("rows"),
            array("components"), array("edges"), array("weights"))
        .def_ro("count", &Forest::count)
        .def(
            "unsettled",
            [](Forest& self, nb::handle tasks, Array<double> ceilings, Array<i32> queries) {
                nb::gil_scoped_release unlocked;
                return self.unsettled(threads_of(tasks), data_of(ceilings, self.count),
                                      data_of(queries, self.n));
            },
            "tasks"_a, array("ceilings"), array("queries"))
        .def(
            "join",
            [](Forest& self, nb::handle tasks, Array<const i32> queries,
               Array<const double> ceilings, Array<const i32> reached) {
                nb::gil_scoped_release unlocked;
                self.join(threads_of(tasks), {queries.data(), queries.size()},
                          data_of(ceilings, self.count), data_of(reached, queries.size()));
            },
            "tasks"_a, array("queries"), array("ceilings"), array("reached"));
}

void define_condensed_tree(nb::module_ m) {
    m.def(
        "condensed_tree",
        [](nb::handle tasks, Array<const i32> edges, Array<const double> weights, i64 min_size,
           Array<i32> row_clusters, Array<double> row_exits) {
            const size_t n = weights.size() + 1;
            CondensedTree tree = without_gil([&] {
                below(edges, n);
                return CondensedTree(threads_of(tasks), n, data_of(edges, 2 * (n - 1)),
                                     weights.data(), min_size, data_of(row_clusters, n),
                                     data_of(row_exits, n));
            });
            const auto given = [](auto& values) { return array_of(std::move(values)); };
            return std::tuple(given(tree.parents), given(tree.births), given(tree.sizes),
                              given(tree.deaths), given(tree.stabilities), given(tree.peaks));
        },
        "tasks"_a, array("edges"), array("weights"), "min_size"_a, array("row_clusters"),
        array("row_exits"));

    m.def(
        "excess_of_mass",
        [](Array<const i32> parents, Array<const double> stabilities, Array<bool> chosen) {
            const size_t count = parents.size();
            excess_of_mass(count, below(parents, count).data(), data_of(stabilities, count),
                           data_of(chosen, count));
        },
        array("parents"), array("stabilities"), array("chosen"));
}

void define_nearest_clusters(nb::module_ m) {
    using Numbers = Array<const i32>;
    nb::class_<NearestClusters>(m, "NearestClusters")
        .def(
            "__init__",
            [](NearestClusters* self, nb::handle tasks, Array<i32> parents, Array<double> heights) {
                const size_t count = parents.size();
                nb::gil_scoped_release unlocked;
                new (self) NearestClusters(threads_of(tasks), count, parents.data(),
                                           data_of(heights, count));
            },
            "tasks"_a, array("parents"), array("heights"), nb::keep_alive<1, 2>(),
            nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>())
        .def(
            "record",
            [](NearestClusters& self, Numbers queries, Array<const double> costs, Numbers nearest) {
                nb::gil_scoped_release unlocked;
                below(nearest, self.m);
                self.record(below(queries, self.m), data_of(costs, queries.size()),
                            data_of(nearest, queries.size()));
            })
        .def("mutual_pairs",
             [](NearestClusters& self, Numbers queries) {
                 auto [kept, absorbed] =
                     without_gil([&] { return self.mutual_pairs(below(queries, self.m)); });
                 return std::pair(array_of(std::move(kept)), array_of(std::move(absorbed)));
             })
        .def("end_round",
             [](NearestClusters& self, Numbers queries, Numbers kept, Numbers absorbed) {
                 below(absorbed, self.m);
                 return array_of(without_gil([&] {
                     return self.end_round(below(queries, self.m), below(kept, self.m),
                                           data_of(absorbed, kept.size()));
                 }));
             })
        .def("stale",
             [](NearestClusters& self) {
                 return array_of(without_gil([&] { return self.stale(); }));
             })
        .def("end_of_chain", [](NearestClusters& self, size_t cluster) {
            require(cluster < self.m, "there is no such cluster");
            return array_of(self.end_of_chain(cluster));
        });
}

}  // namespace

void define_trees(nb::module_ m) {
    define_forest(m);
    define_condensed_tree(m);
    define_nearest_clusters(m);

    m.def(
        "first_equal",
        [](nb::handle tasks, Array<const u64> keys, Array<i32> firsts) {
            nb::gil_scoped_release unlocked;
            first_equal(threads_of(tasks), keys.data(), keys.size(), data_of(firsts, keys.size()));
        },
        "tasks"_a, array("keys"), array("firsts"));

    m.def(
        "sort_edges",
        [](nb::handle tasks, Array<i32> edges, Array<double> weights) {
            const size_t count = weights.size();
            nb::gil_scoped_release unlocked;
            sort_edges(threads_of(tasks), count, data_of(edges, 2 * count), weights.data());
        },
        "tasks"_a, array("edges"), array("weights"));

    m.def(
        "merge_table",
        [](Array<const i32> edges, Array<i32> table) {
            const size_t n = edges.size() / 2 + 1;
            nb::gil_scoped_release unlocked;
            merge_table(below(edges, n).data(), n, data_of(table, 3 * (n - 1)));
        },
        array("edges"), array("table"));
}

}  // namespace gpukm
