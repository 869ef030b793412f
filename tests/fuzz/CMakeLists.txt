target_compile_options(lotcast PRIVATE -fsanitize=fuzzer-no-link)
target_link_options(lotcast INTERFACE -fsanitize=fuzzer-no-link)

add_executable(fuzz_calls calls.cpp)
target_compile_options(fuzz_calls PRIVATE ${LOTCAST_WARNINGS} -fsanitize=fuzzer)
target_link_options(fuzz_calls PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz_calls PRIVATE lotcast)
# One thread, so that a seed gives the same run each time.
add_test(NAME fuzz_calls
         COMMAND fuzz_calls -seed=1 -runs=8000 -len_control=0 -max_len=400 -verbosity=0)
set_tests_properties(fuzz_calls PROPERTIES ENVIRONMENT LOTCAST_THREADS=1)
