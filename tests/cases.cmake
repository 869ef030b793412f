# Linking lotcast_cases gives a test or a benchmark tests/cases.h and the library's own headers.
add_library(lotcast_cases INTERFACE)
target_include_directories(lotcast_cases INTERFACE "${CMAKE_CURRENT_LIST_DIR}"
                           "${lotcast_SOURCE_DIR}/src")
# scripts/gpu-check may run its tests on another machine, from the root of another checkout.
target_compile_definitions(lotcast_cases INTERFACE
  LOTCAST_TESTS_FOLDER="$<IF:$<BOOL:${LOTCAST_GPU_CHECK}>,tests,${CMAKE_CURRENT_LIST_DIR}>")
