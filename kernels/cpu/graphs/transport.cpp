// The Python bindings of the transport solver. It has no vectors, so it is compiled once.

#include "common/arguments.h"
#include "common/base.h"
#include "common/pool.h"
#include "common/threads.h"
#include "graphs/transport.h"

namespace gpukm {

void define_transport(nb::module_ m) {
    nb::class_<Transport>(m, "Transport")
        .def(
            "__init__",
            [](Transport* self, nb::handle tasks, Array<const i32> rows, Array<const i32> centers,
               Array<const double> costs, Array<u32> chosen, Array<double> prices, i64 size_min,
               i64 size_max) {
                const size_t count = rows.size(), n = chosen.size(), k = prices.size();
                const Arcs arcs{rows.data(), data_of(centers, count), data_of(costs, count), count};
                require(n && k && n <= count && count < UINT32_MAX && size_min <= size_max,
                        "there are too few arcs or too many, or no size within the limits");
                nb::gil_scoped_release unlocked;
                const Threads threads = threads_of(tasks);
                threads.for_each(count, 0.5, [&](size_t arc) {
                    require((u32(arcs.rows[arc]) < n) & (u32(arcs.centers[arc]) < k),
                            "the arcs are not those of these rows and centres");
                });
                new (self) Transport(threads, arcs, chosen.data(), n, prices.data(), k, size_min,
                                     size_max);
            },
            "tasks"_a, array("rows"), array("centers"), array("costs"), array("chosen"),
            array("prices"), "size_min"_a, "size_max"_a)
        .def("run", &Transport::run, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace gpukm
