find_package(benchmark REQUIRED)

add_executable(bench_sampling sampling.cpp plain_read.cpp)
target_include_directories(bench_sampling PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(bench_sampling PRIVATE ${LOTCAST_WARNINGS})
target_link_libraries(bench_sampling PRIVATE lotcast lotcast_cases hwy::hwy benchmark::benchmark
                      $<TARGET_NAME_IF_EXISTS:lotcast_libllama>)
