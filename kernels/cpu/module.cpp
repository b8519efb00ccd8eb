// The extension that runs on any CPU: views of rows, the work on graphs, and which of the
// instruction sets' extensions (isa/module.cpp) this CPU can run.

#include "common/arguments.h"
#include "isa/detect.h"

namespace gpukm {

void define_leiden(nb::module_ m);
void define_merges(nb::module_ m);
void define_seeding_steps(nb::module_ m);
void define_team(nb::module_ m);
void define_transport(nb::module_ m);
void define_trees(nb::module_ m);

namespace {

Rows::Type type_of(const AnyArray& values) {
    const nb::dlpack::dtype type = values.dtype();
    require(reinterpret_cast<uintptr_t>(values.data()) % values.itemsize() == 0,
            "the rows are not aligned");
    if (type == nb::dtype<u8>()) return Rows::kUint8;
    if (type == nb::dtype<float>()) return Rows::kFloat32;
    if (type == nb::dtype<double>()) return Rows::kFloat64;
    require(type.code == u8(nb::dlpack::dtype_code::Float) && type.bits == 16,
            "rows must be uint8, float16, float32 or float64");
    return Rows::kFloat16;
}

bool is_wide(const AnyArray& integers) {
    require(integers.dtype() == nb::dtype<i32>() || integers.dtype() == nb::dtype<i64>(),
            "indices must be int32 or int64");
    return integers.itemsize() == 8;
}

OwnedRows dense_rows(AnyArray values) {
    require(values.ndim() == 2 && values.shape(1) > 0, "rows are n x d");
    return {{type_of(values), values.shape(0), values.shape(1), values.data()}, {values}};
}

// The caller has checked that the offsets rise, and that the columns are below d.
OwnedRows sparse_rows(AnyArray values, AnyArray indices, AnyArray offsets, size_t d) {
    require(type_of(values) >= Rows::kFloat32, "sparse rows must be float32 or float64");
    require(offsets.size() > 0 && d > 0, "rows are n x d");
    const OwnedRows rows{{type_of(values), offsets.size() - 1, d, values.data(),
                          static_cast<const i32*>(indices.data()), size_t{1} + is_wide(indices),
                          offsets.data(), is_wide(offsets)},
                         {values, indices, offsets}};
    require(rows.stored() <= std::min(values.size(), indices.size()),
            "the offsets pass the values");
    return rows;
}

// Sets `paths`, the fastest first, and `has_i8mm`. CMakeLists.txt says what was built.
void define_paths(nb::module_ m) {
    [[maybe_unused]] const InstructionSets cpu = detect_instruction_sets();
    nb::list paths;
#ifdef GPUKM_BUILT_avx512
    if (cpu.avx512) paths.append("avx512");
#endif
#ifdef GPUKM_BUILT_avxvnni
    if (cpu.avxvnni) paths.append("avxvnni");
#endif
#ifdef GPUKM_BUILT_avx2
    if (cpu.avx2) paths.append("avx2");
#endif
#ifdef GPUKM_BUILT_neon
    if (cpu.neon) paths.append("neon");
#endif
    paths.append("portable");
    m.attr("paths") = paths;
#ifdef GPUKM_BUILT_i8mm
    m.attr("has_i8mm") = cpu.i8mm;
#else
    m.attr("has_i8mm") = false;
#endif
}

}  // namespace
}  // namespace gpukm

NB_MODULE(_gpukm_cpu, m) {
    using namespace gpukm;
    nb::set_leak_warnings(false);  // a model that lives until exit keeps its prepared centres
    nb::class_<OwnedRows>(m, "Rows");
    m.def("dense_rows", dense_rows, array("values"));
    m.def("sparse_rows", sparse_rows, array("values"), array("indices"), array("offsets"),
          nb::arg("d"));
    define_team(m);
    define_seeding_steps(m);
    define_leiden(m);
    define_merges(m);
    define_transport(m);
    define_trees(m);
    define_paths(m);
}
