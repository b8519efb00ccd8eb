// One instruction set's extension. Each is a library of its own, because within one the linker
// keeps a single copy of each template of the standard library, which may not run on this CPU.

#include "common/arguments.h"

namespace gpukm::GPUKM_ISA {
void define_common(nb::module_ m);
void define_centroid(nb::module_ m);
void define_center_searches(nb::module_ m);
void define_sketches(nb::module_ m);
void define_neighbors(nb::module_ m);
void define_hierarchy(nb::module_ m);
void define_mixture(nb::module_ m);
void define_scores(nb::module_ m);
void define_spectral(nb::module_ m);
}  // namespace gpukm::GPUKM_ISA

#define GPUKM_MODULE(name) NB_MODULE(name, m)  // expands the name before it is pasted

GPUKM_MODULE(GPUKM_MODULE_NAME) {
    using namespace gpukm::GPUKM_ISA;
    define_common(m);
    define_centroid(m);
    define_center_searches(m);
    define_sketches(m);
    define_neighbors(m);
    define_hierarchy(m);
    define_mixture(m);
    define_scores(m);
    define_spectral(m);
}
