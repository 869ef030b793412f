cmake_minimum_required(VERSION 3.22)
project(lotcast VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Exact, reproducible token sampling and expert load balancing")

option(LOTCAST_TESTS "Build the C++ tests and examples" OFF)
option(LOTCAST_BENCH "Build the C++ benchmarks" OFF)
option(LOTCAST_GPU_CHECK "Build only the tests that need a GPU" OFF)
option(LOTCAST_PYTHON "Build the Python module" OFF)
option(LOTCAST_FUZZ "Build the fuzzer, which needs clang" OFF)
set(LOTCAST_SANITIZE "" CACHE STRING "The sanitizers to build with, as for -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(LOTCAST_SANITIZE)
  add_compile_options(-fsanitize=${LOTCAST_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${LOTCAST_SANITIZE})
endif()
set(LOTCAST_WARNINGS -Wall -Wextra)

include(GNUInstallDirs)
include(cmake/highway.cmake)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

add_library(lotcast STATIC
  src/api/balancer.cpp
  src/api/dispatch.cpp
  src/backend/cuda/gpu_tables.cpp
  src/api/plan_placement.cpp
  src/balance/placement/plan_layer.cpp
  src/balance/placement/revise_layer.cpp
  src/api/route.cpp
  src/api/solve_lp.cpp
  src/arrays/overlap.cpp
  src/backend/cpu/simd/kernels.cpp
  src/backend/cpu/row.cpp
  src/backend/cuda/queue.cpp
  src/api/device_config.cpp
  src/parallel/cores.cpp
  src/api/device.cpp
  src/parallel/fork.cpp
  src/parallel/threads.cpp
  src/api/mesh.cpp
  src/sampling/batch.cpp
  src/backend/cpu/first_round.cpp
  src/backend/cuda/gpu_job.cpp
  src/sampling/job.cpp
  src/api/kept_set.cpp
  src/sampling/mask.cpp
  src/sampling/check_options.cpp
  src/api/results.cpp
  src/backend/cpu/rounds.cpp
  src/api/sample.cpp
  src/api/sampler.cpp
  src/api/verify.cpp
)
add_library(lotcast::lotcast ALIAS lotcast)
target_compile_features(lotcast PUBLIC cxx_std_20)
target_include_directories(lotcast
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE src)
# Seeded tokens depend on each operation rounding exactly as written, whatever a parent project's
# flags ask for.
set(LOTCAST_EXACT_MATH -fno-fast-math -ffp-contract=off)
target_compile_options(lotcast PRIVATE ${LOTCAST_EXACT_MATH} ${LOTCAST_WARNINGS})
target_link_libraries(lotcast PRIVATE hwy::hwy OpenMP::OpenMP_CXX Threads::Threads)
# GCC otherwise sinks each chain of sums to its end, spilling every operand on the way, and leaves
# independent chains one after another, where they overflow the processor's scheduler.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_source_files_properties(src/backend/cpu/simd/kernels.cpp PROPERTIES
                              COMPILE_OPTIONS "-fno-tree-ter;-fschedule-insns;-fsched-pressure")
endif()
set_target_properties(lotcast PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

include(cmake/cuda.cmake)
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(LOTCAST_TESTS OR LOTCAST_BENCH)
  include(cmake/llama.cmake)
endif()
if(LOTCAST_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                  OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
  find_package(nanobind CONFIG REQUIRED)
  add_subdirectory(python)
endif()
if(LOTCAST_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/gpu)
  add_subdirectory(examples)
endif()
if(LOTCAST_FUZZ)
  enable_testing()
  # Clang takes over ten minutes to optimise the instrumented kernels.
  set_source_files_properties(src/backend/cpu/simd/kernels.cpp PROPERTIES COMPILE_OPTIONS -O0)
  add_subdirectory(tests/fuzz)
endif()
if(LOTCAST_GPU_CHECK)
  add_subdirectory(tests/gpu)
endif()
if(LOTCAST_BENCH)
  add_subdirectory(bench)
endif()
