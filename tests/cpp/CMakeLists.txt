find_package(GTest REQUIRED)

function(lotcast_test name)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE ${LOTCAST_EXACT_MATH} ${LOTCAST_WARNINGS})
  target_link_libraries(${name} PRIVATE lotcast lotcast_cases GTest::gtest_main)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${LOTCAST_UNITY})
endfunction()

lotcast_test(lotcast_test
  balance_test.cpp
  golden_test.cpp
  random_request_test.cpp
  rules_test.cpp
  sampler_test.cpp
  threads_test.cpp
)
add_test(NAME lotcast_test COMMAND lotcast_test)

# It replaces operator new, which would blind the sanitizers in any program that it joined.
lotcast_test(allocation_test allocation_test.cpp)
add_test(NAME allocation_test COMMAND allocation_test)

# Run by tests/python/test_llama.py, which supplies real logits.
if(TARGET lotcast_libllama)
  lotcast_test(llama_test llama_test.cpp)
  target_link_libraries(llama_test PRIVATE lotcast_libllama)
endif()

# Run by tests/python/test_transports.py, under mpirun.
if(LOTCAST_PYTHON AND LOTCAST_ALL_TESTS)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
  lotcast_test(mpi_test mpi_test.cpp)
  target_link_libraries(mpi_test PRIVATE MPI::MPI_CXX)
endif()
