// An open device: the host's back end, perhaps a GPU's, and the lock that keeps them open.
#pragma once

#include <atomic>
#include <shared_mutex>
#include <string_view>

#include "backend/backend.h"
#include "lotcast/device.h"
#include "parallel/cores.h"
#include "parallel/fork.h"

namespace lotcast::backend {

struct State {
  DeviceDescription description;
  std::shared_ptr<Backend> host;
  std::shared_ptr<Backend> gpu;
  bool closable = true;  // The default device is not, so its calls take no lock.
  std::atomic<bool> closed = false;
  parallel::ForkSafe<std::shared_mutex> calls;

  int threads() const { return parallel::thread_count(description.opened.threads); }

  // Keeps the device open for one call: closing it waits for the lock.
  std::shared_lock<std::shared_mutex> hold(const char* operation) {
    auto lock = closable ? std::shared_lock(calls.get()) : std::shared_lock<std::shared_mutex>();
    if (closed) {
      fail<std::runtime_error>(operation, "the device is closed");
    }
    return lock;
  }

  // The back end for arrays in this memory.
  Backend& at(const char* operation, Location where) const {
    return where.on_gpu() ? gpu_at(operation, where.gpu) : *host;
  }

 private:
  Backend& gpu_at(const char* operation, int index) const;
};

// What DeviceSettings::backend may be.
std::vector<std::string_view> names();

std::shared_ptr<State> open(const DeviceSettings& settings, const WarningHandler& warn,
                            bool closable);

// Backend::take_faults, over every GPU that the default device has opened.
uint32_t take_default_faults();

inline Backend& default_at(const char* operation, Location where) {
  return default_device().state()->at(operation, where);
}

}  // namespace lotcast::backend
