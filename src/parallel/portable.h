// LOTCAST_HD marks a function that is compiled for both the host and a GPU device.
#pragma once

#include <cassert>
#include <cstdint>

#ifdef __CUDACC__
#define LOTCAST_HD __host__ __device__ inline
#else
#define LOTCAST_HD inline
#endif
