// The Python bindings of Leiden's steps. They have no vectors, so they are compiled once.

#include <utility>

#include "common/arguments.h"
#include "common/base.h"
#include "common/pool.h"
#include "graphs/aggregate.h"
#include "graphs/graph.h"
#include "graphs/node_mover.h"
#include "graphs/refine.h"

namespace gpukm {
namespace {

using Offsets = Array<const i64>;
using Numbers = Array<const i32>;
using Values = Array<const double>;

// The caller has checked that the offsets rise, and that the neighbours are nodes.
Graph graph_of(const Offsets& offsets, const Numbers& neighbors, const Values& weights) {
    require(offsets.size() > 1, "a graph needs a node");
    const size_t n = offsets.size() - 1, links = offsets.data()[n];
    return {n, offsets.data(), data_of(neighbors, links), data_of(weights, links)};
}

template <class T>
T* numbers_below(const Array<T>& numbers, size_t size, size_t bound) {
    require(all_below(data_of(numbers, size), size, bound), "a number is out of range");
    return numbers.data();
}

}  // namespace

void define_leiden(nb::module_ m) {
    nb::class_<NodeMover>(m, "NodeMover")
        .def(
            "__init__",
            [](NodeMover* self, Offsets offsets, Numbers neighbors, Values weights, Values degrees,
               Numbers order, Array<i32> labels, double penalty, double tolerance, size_t batch,
               size_t visits) {
                const Graph graph = graph_of(offsets, neighbors, weights);
                const size_t n = graph.n;
                require(batch > 0, "a batch needs a node");
                new (self)
                    NodeMover(graph, data_of(degrees, n), numbers_below(order, n, n),
                              numbers_below(labels, n, n), {penalty, tolerance}, batch, visits);
            },
            array("offsets"), array("neighbors"), array("weights"), array("degrees"),
            array("order"), array("labels"), "penalty"_a, "tolerance"_a, "batch"_a, "visits"_a)
        .def("run", [](NodeMover& self, nb::handle tasks) {
            return without_gil([&] { return self.run(threads_of(tasks)); });
        });

    m.def(
        "refine",
        [](nb::handle tasks, Offsets offsets, Numbers neighbors, Values weights, Values degrees,
           Numbers order, Numbers labels, size_t count, double penalty, double tolerance,
           Array<i32> parts) {
            const Graph graph = graph_of(offsets, neighbors, weights);
            const size_t n = graph.n;
            nb::gil_scoped_release unlocked;
            Refinement(graph, data_of(degrees, n), numbers_below(order, n, n),
                       numbers_below(labels, n, count), count, {penalty, tolerance})
                .run(threads_of(tasks), data_of(parts, n));
        },
        "tasks"_a, array("offsets"), array("neighbors"), array("weights"), array("degrees"),
        array("order"), array("labels"), "count"_a, "penalty"_a, "tolerance"_a, array("parts"));

    m.def(
        "aggregate",
        [](nb::handle tasks, Offsets offsets, Numbers neighbors, Values weights, Numbers groups,
           Array<i64> group_offsets) {
            const Graph graph = graph_of(offsets, neighbors, weights);
            require(group_offsets.size() > 1, "a graph needs a node");
            const size_t count = group_offsets.size() - 1;
            OwnedLinks links = without_gil([&] {
                return aggregate(threads_of(tasks), graph, numbers_below(groups, graph.n, count),
                                 count, group_offsets.data());
            });
            return std::pair(array_of(std::move(links.neighbors)),
                             array_of(std::move(links.weights)));
        },
        "tasks"_a, array("offsets"), array("neighbors"), array("weights"), array("groups"),
        array("group_offsets"));
}

}  // namespace gpukm
