// What lets one header serve the host and a CUDA device.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define LOTCAST_HD __host__ __device__ inline
#else
#define LOTCAST_HD inline
#endif
