# The tests of results alone, for a compiler or a Highway that has no GoogleTest built for it.
cmake_minimum_required(VERSION 4.4)
project(platforms C CXX)
enable_testing()

set(LOTCAST_CUDA OFF CACHE STRING "")
set(BUILD_GMOCK OFF CACHE BOOL "")
add_subdirectory(../.. lotcast)
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
include(../cases.cmake)

add_executable(results ../cpp/balance_test.cpp ../cpp/golden_test.cpp ../cpp/random_request_test.cpp)
target_link_libraries(results PRIVATE lotcast lotcast_cases gtest_main)
add_test(NAME results COMMAND results)
