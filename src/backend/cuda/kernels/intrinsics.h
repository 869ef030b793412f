// All that the kernels use of CUDA itself. The tests swap this one file for a stand-in on fibres.
//
// Every lane of a warp takes part in each warp operation. CTAs are whole warps, in one dimension.
#pragma once

#include <cuda_fp16.h>

#include <cstddef>

#include "numerics/floats.h"

#define LOTCAST_DEVICE __device__ __forceinline__
#define LOTCAST_OUT_OF_LINE __device__ __noinline__ inline

// Defines the kernel that calls run(const Arguments&), and entry(), which names it to the runtime.
#define LOTCAST_KERNEL(Arguments)                                                   \
  __global__ void __launch_bounds__(kMostThreads, 1)                                \
      kernel(const __grid_constant__ Arguments arguments) {                         \
    run(arguments);                                                                 \
  }                                                                                 \
  template <>                                                                       \
  const void* entry<Arguments>() {                                                  \
    return reinterpret_cast<const void*>(static_cast<void (*)(Arguments)>(kernel)); \
  }

namespace lotcast::cuda {

inline constexpr uint32_t kAllLanes = ~0U;

// clang-format off
LOTCAST_DEVICE int thread_index() { return threadIdx.x; }
LOTCAST_DEVICE int thread_count() { return blockDim.x; }
LOTCAST_DEVICE int cta_index() { return blockIdx.x; }
LOTCAST_DEVICE int cta_count() { return gridDim.x; }

LOTCAST_DEVICE void sync_warp() { __syncwarp(); }
LOTCAST_DEVICE void sync_cta() { __syncthreads(); }
LOTCAST_DEVICE bool any_in_cta(bool mine) { return __syncthreads_or(mine) != 0; }

LOTCAST_DEVICE uint32_t ballot(bool mine) { return __ballot_sync(kAllLanes, mine); }
// The lanes that hold the same value.
LOTCAST_DEVICE uint32_t matching(uint32_t mine) { return __match_any_sync(kAllLanes, mine); }
LOTCAST_DEVICE int warp_sum(int mine) { return __reduce_add_sync(kAllLanes, mine); }

LOTCAST_DEVICE uint32_t atomic_add(uint32_t* to, uint32_t value) { return atomicAdd(to, value); }
LOTCAST_DEVICE void atomic_or(uint32_t* to, uint32_t value) { atomicOr(to, value); }

LOTCAST_DEVICE int popcount(uint32_t bits) { return __popc(bits); }
LOTCAST_DEVICE float from_half(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
// Approximate, so only for estimates.
LOTCAST_DEVICE float quick_exp2(float x) { return exp2f(x); }

// The CTAs of a cluster run at the same time, and can address each other's shared memory.
#if __CUDA_ARCH__ >= 900
LOTCAST_DEVICE int cluster_rank() { return __clusterRelativeBlockRank(); }
LOTCAST_DEVICE int cluster_size() { return __clusterSizeInBlocks(); }
LOTCAST_DEVICE void sync_cluster() { __cluster_barrier_arrive(); __cluster_barrier_wait(); }
LOTCAST_DEVICE void* in_cta(void* mine, int rank) { return __cluster_map_shared_rank(mine, rank); }
#else
LOTCAST_DEVICE int cluster_rank() { return 0; }
LOTCAST_DEVICE int cluster_size() { return 1; }
LOTCAST_DEVICE void sync_cluster() { __syncthreads(); }
LOTCAST_DEVICE void* in_cta(void* mine, int /*rank*/) { return mine; }
#endif
// clang-format on

LOTCAST_DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(16) std::byte memory[];
  return memory;
}

// The value that lane `from` holds.
template <class T>
LOTCAST_DEVICE T shuffle(T mine, int from) {
  static_assert(sizeof(T) % 4 == 0);
  uint32_t words[sizeof(T) / 4];
  memcpy(words, &mine, sizeof mine);
#pragma unroll
  for (uint32_t& word : words) {
    word = __shfl_sync(kAllLanes, word, from);
  }
  memcpy(&mine, words, sizeof mine);
  return mine;
}

struct Vector {
  uint32_t words[4];
};

// Loads 16 aligned bytes through the read-only cache, which may not see the kernel's own writes.
LOTCAST_DEVICE Vector load_vector(const void* from) {
  const uint4 loaded = __ldg(static_cast<const uint4*>(from));
  return {{loaded.x, loaded.y, loaded.z, loaded.w}};
}

// Unlike fmaxf, this returns NaN if either argument is NaN.
LOTCAST_DEVICE float max_or_nan(float a, float b) {
  float max;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(max) : "f"(a), "f"(b));
  return max;
}

}  // namespace lotcast::cuda
