// All that the kernels use of CUDA itself. The tests swap this one file for a stand-in on fibres.
//
// Every lane of a warp takes part in each warp operation. CTAs are whole warps, in one dimension.
#pragma once

#include <cuda_fp16.h>

#include <cstddef>
#include <utility>

#include "backend/cuda/launch.h"
#include "numerics/floats.h"

#define LOTCAST_DEVICE __device__ __forceinline__
#define LOTCAST_OUT_OF_LINE __device__ __noinline__ inline

// Defines the kernel that calls run(const Arguments&), and entry(), which names it to the runtime.
#define LOTCAST_KERNEL(Arguments)                                                   \
  __global__ void __launch_bounds__(kThreads, 2)                                    \
      kernel(const __grid_constant__ Arguments arguments) {                         \
    follow_earlier_kernel();                                                        \
    run(arguments);                                                                 \
  }                                                                                 \
  template <>                                                                       \
  const void* entry<Arguments>() {                                                  \
    return reinterpret_cast<const void*>(static_cast<void (*)(Arguments)>(kernel)); \
  }

namespace lotcast::cuda {

inline constexpr uint32_t kAllLanes = ~0U;

// clang-format off
LOTCAST_DEVICE int thread_index() { __builtin_assume(threadIdx.x < kThreads); return threadIdx.x; }
LOTCAST_DEVICE int cta_index() { return blockIdx.x; }
LOTCAST_DEVICE int cta_count() { return gridDim.x; }

LOTCAST_DEVICE void sync_warp() { __syncwarp(); }
LOTCAST_DEVICE void sync_cta() { __syncthreads(); }
LOTCAST_DEVICE bool any_in_cta(bool mine) { return __syncthreads_or(mine) != 0; }

LOTCAST_DEVICE uint32_t ballot(bool mine) { return __ballot_sync(kAllLanes, mine); }
// The lanes that hold the same value.
LOTCAST_DEVICE uint32_t matching(uint32_t mine) { return __match_any_sync(kAllLanes, mine); }
LOTCAST_DEVICE int warp_sum(int mine) { return __reduce_add_sync(kAllLanes, mine); }
LOTCAST_DEVICE uint32_t warp_max(uint32_t mine) { return __reduce_max_sync(kAllLanes, mine); }

// Adds 1. Unlike with atomic_add, the compiler does not spend shuffles on merging a warp's calls.
LOTCAST_DEVICE uint32_t atomic_increment(uint32_t* to) { return atomicInc(to, ~0U); }
LOTCAST_DEVICE uint32_t atomic_add(uint32_t* to, uint32_t value) { return atomicAdd(to, value); }
LOTCAST_DEVICE void atomic_or(uint32_t* to, uint32_t value) { atomicOr(to, value); }

LOTCAST_DEVICE int popcount(uint32_t bits) { return __popc(bits); }
LOTCAST_DEVICE int highest_bit(uint32_t bits) { return 31 - __clz(bits); }
LOTCAST_DEVICE float from_half(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
// These two are good to 2^-22, and flush subnormal numbers to 0. So they are only for estimates.
LOTCAST_DEVICE float quick_exp2(float x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
LOTCAST_DEVICE float quick_log2(float x) { asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }

// Unlike fmaxf, these give a positive NaN if either argument is NaN. The last two take pairs.
LOTCAST_DEVICE float max_or_nan(float a, float b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
LOTCAST_DEVICE uint32_t max_bfloats(uint32_t a, uint32_t b) { asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b)); return a; }
LOTCAST_DEVICE uint32_t max_halves(uint32_t a, uint32_t b) { asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b)); return a; }

#if __CUDA_ARCH__ >= 900
// A kernel may be launched before the stream's previous one has ended, which hides the launch. This
// waits for that end, and lets the next kernel do the same.
LOTCAST_DEVICE void follow_earlier_kernel() { asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory"); }

// The CTAs of a cluster run at the same time, and can address each other's shared memory.
LOTCAST_DEVICE int cluster_index() { return __clusterIdx().x; }
LOTCAST_DEVICE int cluster_count() { return __clusterGridDimInClusters().x; }
LOTCAST_DEVICE int cluster_rank() { return __clusterRelativeBlockRank(); }
LOTCAST_DEVICE int cluster_size() { return __clusterSizeInBlocks(); }
LOTCAST_DEVICE void sync_cluster() { __cluster_barrier_arrive(); __cluster_barrier_wait(); }
// The two halves of a cheaper barrier, which does not make earlier writes visible.
LOTCAST_DEVICE void arrive_in_cluster() { __cluster_barrier_arrive_relaxed(); }
LOTCAST_DEVICE void wait_for_cluster() { __cluster_barrier_wait(); }
// Writes to the same place in the shared memory of the CTA with this rank.
LOTCAST_DEVICE void store_in_cta(void* mine, int rank, uint32_t value) {
  const auto offset = static_cast<uint32_t>(__cvta_generic_to_shared(mine));
  asm volatile("{ .reg .b32 to; mapa.shared::cluster.u32 to, %0, %1; st.shared::cluster.b32 [to], %2; }" :: "r"(offset), "r"(rank), "r"(value) : "memory");
}
#else
LOTCAST_DEVICE void follow_earlier_kernel() {}
LOTCAST_DEVICE int cluster_index() { return blockIdx.x; }
LOTCAST_DEVICE int cluster_count() { return gridDim.x; }
LOTCAST_DEVICE int cluster_rank() { return 0; }
LOTCAST_DEVICE int cluster_size() { return 1; }
LOTCAST_DEVICE void sync_cluster() { __syncthreads(); }
LOTCAST_DEVICE void arrive_in_cluster() {}
LOTCAST_DEVICE void wait_for_cluster() {}
LOTCAST_DEVICE void store_in_cta(void* mine, int /*rank*/, uint32_t value) { *static_cast<uint32_t*>(mine) = value; }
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
  struct Words {
    uint32_t values[sizeof(T) / 4];
  } words = numerics::bit_cast<Words>(mine);
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    words = {__shfl_sync(kAllLanes, words.values[kIndex], from)...};
  }(std::make_index_sequence<sizeof(T) / 4>());
  return numerics::bit_cast<T>(words);
}

struct Vector {
  uint32_t words[4];
};

// Loads 16 aligned bytes of global memory.
LOTCAST_DEVICE Vector load_vector(const void* from) {
  Vector v;
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.words[0]), "=r"(v.words[1]), "=r"(v.words[2]), "=r"(v.words[3])
               : "l"(from));
  return v;
}

}  // namespace lotcast::cuda
