# The compiled CPU kernels. If this build fails, pyproject.toml installs gpukm without them.
cmake_minimum_required(VERSION 3.18...4.0)
project(gpukm LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

set(CMAKE_CXX_STANDARD 20)
nanobind_add_module(_gpukm_cpu NOMINSIZE kernels/cpu/module.cpp)
target_include_directories(_gpukm_cpu PRIVATE kernels/cpu)

# Each folder of kernels is compiled once for each instruction set.
foreach(unit centroid mixture neighbors hierarchy)
  foreach(path avx512 avx2 portable)
    file(CONFIGURE OUTPUT ${unit}_${path}.cpp CONTENT [[
#define GPUKM_UNIT ${unit}
#define GPUKM_KERNELS "${unit}/kernels.h"
#define GPUKM_BINDINGS "${unit}/bindings.h"
#include "path_${path}.h"
]])
    target_sources(_gpukm_cpu PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${unit}_${path}.cpp)
  endforeach()
endforeach()

# A fused or reordered operation would change the reference distance's bits.
target_compile_options(
  _gpukm_cpu PRIVATE -fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math
  -Wall -Wextra -Wno-psabi -Wno-maybe-uninitialized -Wno-uninitialized -Wno-unknown-warning-option
)
install(TARGETS _gpukm_cpu LIBRARY DESTINATION .)
