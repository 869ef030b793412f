// What an open device is, and how a call holds it open.
#pragma once

#include <atomic>
#include <shared_mutex>

#include "arrays/fail.h"
#include "backend/cpu/kernels.h"
#include "backend/cuda/gpu.h"
#include "lotcast/device.h"
#include "parallel/cores.h"
#include "parallel/fork.h"
#include "parallel/threads.h"

namespace lotcast::backend {

struct State {
  DeviceSettings requested;
  DeviceSettings opened;
  std::vector<std::string> reasons;
  const cpu::Kernels* kernels = nullptr;
  std::shared_ptr<cuda::Gpu> gpu;
  bool closable = true;  // The default device is not, so its calls take no lock.
  std::atomic<bool> closed = false;
  parallel::ForkSafe<std::shared_mutex> calls;

  int threads() const {
    return opened.threads != 0 ? static_cast<int>(opened.threads) : parallel::default_threads();
  }
};

inline const cpu::Kernels& default_kernels() {
  return *default_device().state()->kernels;
}

// The GPU that serves a call on this device whose arrays are on GPU `index`.
cuda::Gpu& gpu_for(const char* operation, const State& state, int index);

inline cuda::Gpu& default_gpu(const char* operation, int index) {
  return gpu_for(operation, *default_device().state(), index);
}

// Closing the device waits for this to end.
class Use {
 public:
  Use(const char* operation, State& state) : lock_(state.calls.get(), std::defer_lock) {
    if (state.closable) {
      lock_.lock();
    }
    if (state.closed) {
      fail<std::runtime_error>(operation, "the device is closed");
    }
  }

 private:
  std::shared_lock<std::shared_mutex> lock_;
};

}  // namespace lotcast::backend
