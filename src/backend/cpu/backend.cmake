# Adds the CPU back end to the target lotcast.
include(cmake/highway.cmake)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
target_sources(lotcast PRIVATE ${sources})
target_link_libraries(lotcast PRIVATE hwy::hwy)
# Highway includes this file again for each target.
set_source_files_properties(src/backend/cpu/simd/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# GCC otherwise sinks each chain of sums to its end, spilling every operand on the way, and leaves
# independent chains one after another, where they overflow the processor's scheduler.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT LOTCAST_SANITIZE)
  set_source_files_properties(src/backend/cpu/simd/kernels.cpp PROPERTIES
                              COMPILE_OPTIONS "-fno-tree-ter;-fschedule-insns;-fsched-pressure")
elseif(LOTCAST_SANITIZE MATCHES address)
  # Tracking the scope of every inlined vector doubles the time that this file takes to compile.
  # ASan itself catches what the other two checks would.
  set_source_files_properties(src/backend/cpu/simd/kernels.cpp PROPERTIES COMPILE_OPTIONS
                              "-fno-sanitize-address-use-after-scope;-fno-sanitize=null,object-size")
endif()
