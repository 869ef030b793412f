cmake_minimum_required(VERSION 4.4)
project(lotcast VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Exact, reproducible token sampling and expert load balancing")

option(LOTCAST_TESTS "Build the C++ tests and examples" OFF)
option(LOTCAST_ALL_TESTS "With those, the tests of the GPU kernels, MPI and llama.cpp" OFF)
option(LOTCAST_BENCH "Build the C++ benchmarks" OFF)
option(LOTCAST_GPU_CHECK "Build only the tests that need a GPU" OFF)
option(LOTCAST_PYTHON "Build the Python module" OFF)
option(LOTCAST_FUZZ "Build the fuzzer, which needs clang" OFF)
# Most of a file's compile time goes to the standard headers, so files are compiled in batches.
option(LOTCAST_UNITY "Compile several source files at a time" ON)
set(LOTCAST_SANITIZE "" CACHE STRING "The sanitizers to build with, as for -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
if((CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16) OR
   (CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 22))
  message(FATAL_ERROR "lotcast needs GCC 16 or Clang 22, or later, but ${CMAKE_CXX_COMPILER} is "
                      "version ${CMAKE_CXX_COMPILER_VERSION}. Set CXX to choose another compiler.")
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(LOTCAST_SANITIZE)
  add_compile_options(-fsanitize=${LOTCAST_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${LOTCAST_SANITIZE})
endif()
set(LOTCAST_WARNINGS -Wall -Wextra)

include(GNUInstallDirs)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" src/*/*.cpp src/*/*/*.cpp)
list(FILTER sources EXCLUDE REGEX "^src/backend/.*/")
add_library(lotcast STATIC ${sources})
add_library(lotcast::lotcast ALIAS lotcast)
# The public headers, and all that the kernels include, stay C++20, which is the newest that nvcc reads.
target_compile_features(lotcast INTERFACE cxx_std_20)
target_include_directories(lotcast
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE src)
# Seeded tokens depend on each operation rounding exactly as written, whatever a parent project's
# flags ask for.
set(LOTCAST_EXACT_MATH -fno-fast-math -ffp-contract=off)
target_compile_options(lotcast PRIVATE ${LOTCAST_EXACT_MATH} ${LOTCAST_WARNINGS})
target_link_libraries(lotcast PRIVATE OpenMP::OpenMP_CXX Threads::Threads)
# GCC clears and copies structs of a few hundred bytes with x86's string instructions, which take
# longer to start than a short row takes to read.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(lotcast PRIVATE -mstringop-strategy=libcall)
endif()
set_target_properties(lotcast PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                      UNITY_BUILD ${LOTCAST_UNITY} UNITY_BUILD_BATCH_SIZE 12)

# Each is a folder of src/backend/, whose backend.cmake adds its sources. "auto" tries them in order.
set(gpu_backends cuda)
foreach(backend cpu ${gpu_backends})
  include(src/backend/${backend}/backend.cmake)
endforeach()
list(TRANSFORM gpu_backends REPLACE ".+" "LOTCAST_BACKEND(\\0)")
list(JOIN gpu_backends " " listed)
set_source_files_properties(src/backend/device.cpp PROPERTIES
                            COMPILE_DEFINITIONS "LOTCAST_GPU_BACKENDS=${listed}")

if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(LOTCAST_TESTS OR LOTCAST_BENCH OR LOTCAST_GPU_CHECK)
  include(tests/cases.cmake)
endif()
if(LOTCAST_ALL_TESTS OR LOTCAST_BENCH)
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
  add_subdirectory(examples)
endif()
if(LOTCAST_FUZZ)
  enable_testing()
  # Clang takes over ten minutes to optimise the instrumented kernels.
  set_source_files_properties(src/backend/cpu/simd/kernels.cpp PROPERTIES COMPILE_OPTIONS -O0)
  add_subdirectory(tests/fuzz)
endif()
if(LOTCAST_ALL_TESTS OR LOTCAST_GPU_CHECK)
  add_subdirectory(tests/gpu)
endif()
if(LOTCAST_BENCH)
  add_subdirectory(bench)
endif()
