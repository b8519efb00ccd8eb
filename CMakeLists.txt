# The compiled CPU kernels. If this build fails, pyproject.toml installs gpukm without them.
cmake_minimum_required(VERSION 3.18...4.0)

# Left to itself, CMake takes MSVC or g++ before clang. LLVM's installer need not set the PATH.
if(CMAKE_HOST_WIN32 AND NOT DEFINED ENV{CXX})
  find_program(CMAKE_CXX_COMPILER NAMES clang++ g++ PATHS "$ENV{ProgramFiles}/LLVM/bin")
endif()
project(gpukm LANGUAGES CXX)
if(MSVC)
  message(FATAL_ERROR "The kernels use GNU vector extensions: build them with clang++ or g++")
endif()

find_package(
  Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT}
)
find_package(nanobind CONFIG REQUIRED)

set(CMAKE_CXX_STANDARD 20)
# There are no C++ modules. The scan would rule out a unity build, and need clang-scan-deps.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# The sources share most of their templates, which a unity build compiles once for ten files.
option(CMAKE_UNITY_BUILD "Turn it off to compile only the files that an edit touches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)

if(MINGW)
  add_compile_definitions(MS_WIN64=)  # or the headers of Python 3.11 assume 32 bits
  # Python does not search the PATH for DLLs, so it would not find the compiler's.
  add_link_options(-static $<$<CONFIG:Release>:-s>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC spills AVX registers with aligned moves, to a stack that it does not align on Windows.
    add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
  endif()
endif()

function(add_extension name)
  nanobind_add_module(${name} STABLE_ABI NOMINSIZE ${ARGN})
  target_include_directories(${name} PRIVATE kernels/cpu)
  # A fused or reordered operation would change the reference distance's bits.
  target_compile_options(
    ${name} PRIVATE -fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math
    -Wall -Wextra -Wno-psabi -Wno-maybe-uninitialized -Wno-uninitialized -Wno-unknown-warning-option
  )
  # These shorten the build. GCC would vectorise each loop's remainder too, which is much code for
  # no gain, and would collect its garbage far more often than it needs to.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_compile_options(
      ${name} PRIVATE --param=vect-epilogues-nomask=0 --param=ggc-min-heapsize=524288
    )
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION .)
endfunction()

file(GLOB scalar_sources CONFIGURE_DEPENDS kernels/cpu/*.cpp kernels/cpu/graphs/*.cpp)
file(GLOB vector_sources CONFIGURE_DEPENDS kernels/cpu/*/*.cpp)
list(REMOVE_ITEM vector_sources ${scalar_sources})

# Compiles the kernels with kernels/cpu/isa/<isa>.h, and the compiler's flags that follow.
function(add_instruction_set isa)
  set(name _gpukm_cpu_${isa})
  add_extension(${name} ${vector_sources})
  target_compile_definitions(
    ${name} PRIVATE GPUKM_ISA=${isa} GPUKM_ISA_HEADER="isa/${isa}.h" GPUKM_MODULE_NAME=${name}
  )
  target_compile_options(${name} PRIVATE ${ARGN})
endfunction()

include(CheckCXXSourceCompiles)
include(CheckCXXSourceRuns)
set(CMAKE_REQUIRED_INCLUDES ${PROJECT_SOURCE_DIR}/kernels/cpu)

# Adds the `OptionalProduct` of isa/<product>.h to that set's extension, if the assembler has it.
function(add_product product isa)
  set(CMAKE_REQUIRED_DEFINITIONS ${${isa}_flags} -DGPUKM_ISA=${isa})
  check_cxx_source_compiles(
    "#include \"isa/${product}.h\"
    auto* kept = gpukm::${isa}::OptionalProduct::multiply;
    int main() {}"
    ${product}_assembles
  )
  if(${product}_assembles)
    target_compile_definitions(_gpukm_cpu_${isa} PRIVATE GPUKM_PRODUCT_HEADER="isa/${product}.h")
    target_compile_definitions(_gpukm_cpu PRIVATE GPUKM_BUILT_${product})
  endif()
endfunction()

add_extension(_gpukm_cpu ${scalar_sources})
add_instruction_set(portable)

# The environment's GPUKM_BUILD can shorten the build: "native" leaves out the instruction sets that
# this CPU lacks, and "portable" all of them.
function(add_vector_set isa)  # and then its optional product, if it has one
  if("$ENV{GPUKM_BUILD}" STREQUAL native)
    check_cxx_source_runs(
      "#include \"isa/detect.h\"
      int main() { return !gpukm::detect_instruction_sets().${isa}; }"
      ${isa}_runs
    )
    if(NOT ${isa}_runs)
      return()
    endif()
  endif()
  add_instruction_set(${isa} ${${isa}_flags})
  target_compile_definitions(_gpukm_cpu PRIVATE GPUKM_BUILT_${isa})
  foreach(product ${ARGN})
    add_product(${product} ${isa})
  endforeach()
endfunction()

set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
set(neon_flags -march=armv8.2-a+dotprod)

if(NOT "$ENV{GPUKM_BUILD}" STREQUAL portable)
  check_cxx_source_compiles("int main() { return __x86_64__; }" is_x86_64)  # even if cross-compiling
  if(is_x86_64)
    add_vector_set(avx512)
    add_vector_set(avx2 avxvnni)
  else()
    check_cxx_source_compiles("int main() { return __aarch64__; }" is_aarch64)
    if(is_aarch64)
      add_vector_set(neon i8mm)
    endif()
  endif()
endif()
