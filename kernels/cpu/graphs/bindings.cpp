// The Python bindings of the work on graphs and trees. It has no vectors, so it is compiled once.

#include "common/arguments.h"
#include "common/base.h"
#include "graphs/merge_table.h"
#include "graphs/transport.h"

namespace gpukm {

inline void define_transport(nb::module_ m) {
    nb::class_<Transport>(m, "Transport")
        .def(
            "__init__",
            [](Transport* self, Array<const i32> rows, Array<const i32> centers,
               Array<const double> costs, Array<u32> chosen, Array<double> prices, i64 size_min,
               i64 size_max) {
                const size_t count = rows.size(), n = chosen.size(), k = prices.size();
                const Arcs arcs{rows.data(), data_of(centers, count), data_of(costs, count), count};
                bool valid = n <= count && count < UINT32_MAX && size_min <= size_max;
                for (size_t arc = 0; arc < count; arc++)
                    valid &= (u32(arcs.rows[arc]) < n) & (u32(arcs.centers[arc]) < k);
                require(valid, "the arcs are not those of these rows and centres");
                new (self) Transport(arcs, chosen.data(), n, prices.data(), k, size_min, size_max);
            },
            array("rows"), array("centers"), array("costs"), array("chosen"), array("prices"),
            "size_min"_a, "size_max"_a)
        .def("run", &Transport::run, nb::call_guard<nb::gil_scoped_release>());
}

void define_graphs(nb::module_ m) {
    define_transport(m);

    m.def(
        "merge_table",
        [](Array<const i32> edges, Array<i32> table) {
            const size_t n = edges.size() / 2 + 1;
            require(all_below(edges.data(), edges.size(), n), "an edge has no row");
            nb::gil_scoped_release unlocked;
            merge_table(edges.data(), n, data_of(table, 3 * (n - 1)));
        },
        array("edges"), array("table"));
}

}  // namespace gpukm
