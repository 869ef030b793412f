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
