// LOTCAST_HD marks a function that is compiled for both the host and a GPU device.
#pragma once

#include <cassert>
#include <cstdint>

// nvcc does not let a constexpr template call a device function that it was given as an argument,
// so LOTCAST_HD_CONSTEXPR is constexpr only for the host's compiler.
#ifdef __CUDACC__
#define LOTCAST_HD __host__ __device__ inline
#define LOTCAST_HD_CONSTEXPR LOTCAST_HD
#else
#define LOTCAST_HD inline
#define LOTCAST_HD_CONSTEXPR constexpr
#endif

// For a loop that a GPU thread runs only a few times. nvcc would unroll it, and fetching the longer
// code would cost more than running it.
#ifdef __CUDA_ARCH__
#define LOTCAST_NO_UNROLL _Pragma("unroll 1")
#else
#define LOTCAST_NO_UNROLL
#endif
