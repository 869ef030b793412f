// How much of a GPU each kind of work gets. No choice here changes a result.
#pragma once

#include <algorithm>

#include "backend/cuda/gpu.h"

namespace lotcast::cuda {

inline bool fits_shared_memory(const GpuProperties& gpu, size_t scratch_bytes) {
  return kHeaderBytes + scratch_bytes <= static_cast<size_t>(gpu.shared_bytes);
}

// One CTA per job. If each CTA needs workspace, fewer CTAs share the jobs, to bound that memory.
inline Launch launch_ctas(const GpuProperties& gpu, int64_t jobs, size_t scratch_bytes,
                          size_t workspace_bytes = 0) {
  constexpr size_t kWorkspaceBudget = size_t{256} << 20;
  const bool fits = fits_shared_memory(gpu, scratch_bytes);
  workspace_bytes += fits ? 0 : scratch_bytes;
  const int64_t most =
      workspace_bytes == 0
          ? jobs
          : std::clamp<int64_t>(kWorkspaceBudget / workspace_bytes, 1, 2 * gpu.multiprocessors);
  return {static_cast<int>(std::min(jobs, most)), 1, kHeaderBytes + (fits ? scratch_bytes : 0)};
}

// A CTA with less to read than this is not worth adding to a cluster.
inline constexpr int64_t kLeastLogitsPerCta = 8192;
inline constexpr int64_t kLeastIdsPerCta = 2048;

// One multiprocessor cannot saturate memory bandwidth, so when jobs are few each gets a cluster:
// the largest, up to `wanted`, with which all of them run at once and no multiprocessor has two
// CTAs.
inline Launch launch_clusters(Gpu& gpu, int64_t jobs, int64_t wanted, size_t scratch_bytes) {
  Launch launch = launch_ctas(gpu.properties, jobs, scratch_bytes);
  if (gpu.properties.clusters && fits_shared_memory(gpu.properties, scratch_bytes)) {
    launch.cluster = static_cast<int>(std::clamp<int64_t>(wanted, 1, kLargestCluster));
    while (launch.cluster > 1 && gpu.clusters_at_once(launch.cluster) < jobs) {
      --launch.cluster;
    }
    launch.ctas *= launch.cluster;
  }
  return launch;
}

}  // namespace lotcast::cuda
