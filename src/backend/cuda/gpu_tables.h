// A Balancer's placement on a GPU. It is copied there by the first call whose arrays are.
#pragma once

#include "backend/cuda/balancing_kernels.h"
#include "backend/cuda/queue.h"
#include "balance/exact/solver.h"

namespace lotcast::balance {

// Where dispatch_probability, which belongs to no Balancer, leaves faults for any of them to
// report.
uint32_t* dispatch_faults(cuda::Gpu& gpu);

class GpuTables {
 public:
  // Starts a call at this location.
  cuda::Queue open(const char* operation, const Solver& solver, const Location& where);
  const cuda::Tables& tables() const { return tables_; }

  // These two wait for the GPUs that are in use.
  void update(const Solver& solver);
  void check();

  // Launches one CTA, which reads so many ids, or none.
  template <class Kernel>
  void launch(cuda::Queue& queue, Kernel kernel, std::optional<int64_t> ids = {}) const {
    const int threads = cuda::threads_for(ids.value_or(0) / 8 + tables_.slots, 2);
    const size_t bytes = cuda::BalanceScratch(tables_, ids ? threads / 32 : 0, nullptr).bytes;
    const cuda::Launch launch = cuda::launch_ctas(queue.properties(), 1, threads, bytes);
    kernel.space = queue.space(launch, bytes);
    queue.launch(kernel, launch);
  }

 private:
  cuda::Gpu* gpu_ = nullptr;  // The default device's, which is never closed.
  std::shared_ptr<std::byte> memory_;
  cuda::Tables tables_{};
};

}  // namespace lotcast::balance
