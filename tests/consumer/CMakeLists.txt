# A project outside lotcast's own build. Its fast-math flags must not reach lotcast's results.
cmake_minimum_required(VERSION 4.4)
project(consumer CXX)
add_compile_options(-ffast-math)

if(LOTCAST_SOURCE)
  add_subdirectory("${LOTCAST_SOURCE}" lotcast)
else()
  find_package(lotcast 0.1 REQUIRED)
endif()

add_executable(consumer ../../examples/sample.cpp)
target_link_libraries(consumer PRIVATE lotcast::lotcast)
