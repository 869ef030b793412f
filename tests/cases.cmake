# Linking lotcast_cases gives a test or a benchmark tests/cases.h and the library's own headers.
add_library(lotcast_cases INTERFACE)
target_include_directories(lotcast_cases INTERFACE "${CMAKE_CURRENT_LIST_DIR}"
                           "${lotcast_SOURCE_DIR}/src")
target_compile_definitions(lotcast_cases INTERFACE LOTCAST_TESTS_FOLDER="${CMAKE_CURRENT_LIST_DIR}")
