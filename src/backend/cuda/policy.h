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

// One multiprocessor cannot saturate memory bandwidth, so in a small batch a row gets a cluster:
// the largest with which all rows run at once, each CTA on a multiprocessor of its own.
inline Launch launch_rows(Gpu& gpu, int64_t rows, int64_t width, size_t scratch_bytes,
                          bool may_cluster) {
  constexpr int64_t kLeastPerCta = 8192;
  Launch launch = launch_ctas(gpu.properties, rows, scratch_bytes);
  if (may_cluster && gpu.properties.clusters && fits_shared_memory(gpu.properties, scratch_bytes)) {
    launch.cluster =
        static_cast<int>(std::clamp<int64_t>(width / kLeastPerCta, 1, kLargestCluster));
    while (launch.cluster > 1 && gpu.clusters_at_once(launch.cluster) < rows) {
      --launch.cluster;
    }
    launch.ctas *= launch.cluster;
  }
  return launch;
}

}  // namespace lotcast::cuda
