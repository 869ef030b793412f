# The same tests run through the stand-in everywhere, and on the GPU under `make gpu-check`.
find_package(GTest REQUIRED)

add_library(gpu_tests OBJECT balance_test.cpp graph_test.cpp sampling_test.cpp sharded_test.cpp)
target_include_directories(gpu_tests PUBLIC ../cpp)
target_compile_options(gpu_tests PUBLIC ${LOTCAST_EXACT_MATH} ${LOTCAST_WARNINGS})
target_link_libraries(gpu_tests PUBLIC lotcast lotcast_cases GTest::gtest_main)
set_target_properties(gpu_tests PROPERTIES UNITY_BUILD ${LOTCAST_UNITY})

if(LOTCAST_HAS_CUDA)
  add_executable(cuda_test on_cuda.cpp)
  target_link_libraries(cuda_test PRIVATE gpu_tests CUDA::cudart_static)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS "${CUDAToolkit_LIBRARY_DIR}" "${CUDAToolkit_BIN_DIR}/../lib")
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    target_sources(cuda_test PRIVATE nccl_test.cpp)
    target_include_directories(cuda_test SYSTEM PRIVATE "${NCCL_INCLUDE_DIR}")
    target_link_libraries(cuda_test PRIVATE "${NCCL_LIBRARY}")
  else()
    message(STATUS "lotcast: NCCL is not installed, so its test is not built")
  endif()
endif()
if(LOTCAST_GPU_CHECK)
  return()
endif()

# Its objects come before the library in each link, so the CUDA runtime is never pulled in.
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context)
add_library(standin OBJECT ../standin/fibres.cpp ../standin/gpu.cpp ../standin/kernels.cpp)
target_include_directories(standin BEFORE PUBLIC ../standin "${PROJECT_SOURCE_DIR}/src")
target_compile_options(standin PRIVATE ${LOTCAST_EXACT_MATH} ${LOTCAST_WARNINGS} -fno-strict-aliasing)
target_link_libraries(standin PUBLIC lotcast Boost::context)

add_executable(standin_test on_standin.cpp)
target_include_directories(standin_test PRIVATE ../standin)
target_link_libraries(standin_test PRIVATE gpu_tests standin)
add_test(NAME standin_test COMMAND standin_test)
# ASan would map a second stack for every fibre, which makes the test five times as long.
set_tests_properties(standin_test PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_stack_use_after_return=0)

if(LOTCAST_PYTHON)
  lotcast_module(standin_core "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(standin_core PRIVATE standin)
endif()
