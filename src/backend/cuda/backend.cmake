# Adds the CUDA back end to the target lotcast. Without nvcc it can open no GPU.
set(LOTCAST_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF or AUTO")
set(LOTCAST_CUDA_ARCHITECTURES "" CACHE STRING "Such as 80;90. By default, each from 80 on")
set(LOTCAST_KERNELS dispatch from_probs merged route sample shards solve solve_lp values verify)

# The code that launches kernels needs no nvcc, and the tests run it on a stand-in for a GPU.
file(GLOB sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
list(FILTER sources EXCLUDE REGEX "/(runtime|disabled).cpp$")
target_sources(lotcast PRIVATE ${sources})
# The stand-in replaces these two when it is linked, so each must be an object of its own.
set_source_files_properties(src/backend/cuda/runtime.cpp src/backend/cuda/disabled.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(LOTCAST_CUDA STREQUAL AUTO)
  find_package(CUDAToolkit 13.0 QUIET)
elseif(LOTCAST_CUDA)
  find_package(CUDAToolkit 13.0 REQUIRED)
endif()
if(NOT LOTCAST_CUDA OR NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "lotcast: building for the CPU only")
  target_sources(lotcast PRIVATE src/backend/cuda/disabled.cpp)
  set(LOTCAST_HAS_CUDA OFF)
  return()
endif()
set(LOTCAST_HAS_CUDA ON)

# Code for a major version also runs on its later minor ones.
set(architectures ${LOTCAST_CUDA_ARCHITECTURES})
if(NOT architectures)
  set(architectures 80 90 100 120)
endif()
list(SORT architectures COMPARE NATURAL)
list(GET architectures -1 ptx)
if(90 IN_LIST architectures)
  set(ptx 90)
endif()
message(STATUS "lotcast: building CUDA kernels for ${architectures}")

# The host's bits depend on each operation rounding as written, so nothing may be fused. The PTX
# is only for later GPUs that none of the architectures serves.
set(flags -std=c++20 -O3 -DNDEBUG --fmad=false --expt-relaxed-constexpr -diag-suppress=554
          -Xcompiler=-fPIC,-fvisibility=hidden
          "-I${PROJECT_SOURCE_DIR}/include" "-I${PROJECT_SOURCE_DIR}/src"
          "-gencode=arch=compute_${ptx},code=compute_${ptx}")
# nvcc 13.0 refuses GCC 16, so it keeps its own host compiler unless one is named in CMake's usual ways.
set(CMAKE_CUDA_HOST_COMPILER "$ENV{CUDAHOSTCXX}" CACHE FILEPATH "The compiler that nvcc calls")
if(CMAKE_CUDA_HOST_COMPILER)
  list(APPEND flags -ccbin "${CMAKE_CUDA_HOST_COMPILER}")
endif()
foreach(architecture IN LISTS architectures)
  list(APPEND flags "-gencode=arch=compute_${architecture},code=sm_${architecture}")
endforeach()
if(LOTCAST_TESTS)
  list(APPEND flags -Werror=all-warnings)
endif()

# nvcc is a command here and not a CMake language, which a parent project would also have to enable.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/kernels")
foreach(kernel IN LISTS LOTCAST_KERNELS)
  set(source "${PROJECT_SOURCE_DIR}/src/backend/cuda/kernels/${kernel}.cu")
  set(object "${PROJECT_BINARY_DIR}/kernels/${kernel}.o")
  add_custom_command(OUTPUT "${object}" DEPENDS "${source}" DEPFILE "${object}.d" VERBATIM
                     COMMAND $ENV{CMAKE_CUDA_COMPILER_LAUNCHER} "${CUDAToolkit_NVCC_EXECUTABLE}"
                             ${flags} -MD -MF "${object}.d"
                             -c "${source}" -o "${object}")
  target_sources(lotcast PRIVATE "${object}")
endforeach()
target_sources(lotcast PRIVATE src/backend/cuda/runtime.cpp)
list(JOIN architectures "," listed)
# No other file sees CUDA's headers, so the rest compile the same with and without them.
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE headers)
set_source_files_properties(src/backend/cuda/runtime.cpp PROPERTIES COMPILE_OPTIONS "${headers}"
                            COMPILE_DEFINITIONS "LOTCAST_PTX=${ptx};LOTCAST_ARCHITECTURES=${listed}")
# The static runtime looks for the driver only when a GPU is opened.
target_link_libraries(lotcast PRIVATE $<LINK_ONLY:CUDA::cudart_static>)
