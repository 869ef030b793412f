// How much of a GPU each kind of work gets. No choice here changes a result.
#pragma once

#include <algorithm>
#include <bit>

#include "backend/cuda/launch.h"
#include "lotcast/device.h"

namespace lotcast::cuda {

inline bool fits_shared_memory(const GpuProperties& gpu, size_t scratch_bytes) {
  return kHeaderBytes + scratch_bytes <= static_cast<size_t>(gpu.shared_bytes);
}

// One CTA per job. If each CTA needs workspace, fewer CTAs share the jobs, to bound that memory.
inline Launch launch_ctas(const GpuProperties& gpu, int64_t jobs, int threads, size_t scratch_bytes,
                          size_t workspace_bytes = 0) {
  constexpr size_t kWorkspaceBudget = size_t{256} << 20;
  const bool fits = fits_shared_memory(gpu, scratch_bytes);
  workspace_bytes += fits ? 0 : scratch_bytes;
  const int64_t most =
      workspace_bytes == 0
          ? jobs
          : std::clamp<int64_t>(kWorkspaceBudget / workspace_bytes, 1, 2 * gpu.multiprocessors);
  return {static_cast<int>(std::min(jobs, most)), threads, 1,
          kHeaderBytes + (fits ? scratch_bytes : 0)};
}

inline int threads_for(int64_t items, int64_t per_thread, int least = 64, int most = kMostThreads) {
  return static_cast<int>(
      std::clamp<uint64_t>(std::bit_ceil(static_cast<uint64_t>(items / per_thread)), least, most));
}

inline Launch launch_rows(const GpuProperties& gpu, int64_t rows, int64_t width,
                          size_t scratch_bytes, bool may_cluster) {
  // Two smaller CTAs fit on a multiprocessor, and one reads while the other decides.
  const int most_threads = rows > gpu.multiprocessors ? kMostThreads / 2 : kMostThreads;
  Launch launch = launch_ctas(gpu, rows, threads_for(width, 64, 128, most_threads), scratch_bytes);
  // One multiprocessor cannot saturate memory bandwidth, so in a small batch a row gets a cluster.
  constexpr int64_t kLeastPerCta = 8192;
  const bool clusters = may_cluster && gpu.clusters && fits_shared_memory(gpu, scratch_bytes);
  while (clusters && launch.cluster < kLargestCluster && 2 * launch.ctas <= gpu.multiprocessors &&
         width >= 2 * launch.cluster * kLeastPerCta) {
    launch.cluster *= 2;
    launch.ctas *= 2;
  }
  return launch;
}

}  // namespace lotcast::cuda
