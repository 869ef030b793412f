// An open device: the host's back end, perhaps a GPU's, and the lock that keeps them open.
#pragma once

#include <atomic>
#include <map>
#include <shared_mutex>
#include <string_view>

#include "backend/backend.h"
#include "lotcast/device.h"
#include "parallel/cores.h"
#include "parallel/fork.h"

namespace lotcast::backend {

// What a Device handle points to. Samplers share ownership, so it can outlive the handle.
struct State {
  DeviceDescription description;
  std::shared_ptr<Backend> host;
  std::map<int, std::shared_ptr<Backend>> gpus;  // By index. Only the default device has several.
  parallel::ForkSafe<std::mutex> gpus_turn;
  bool closable = true;  // False only for the default device, which `hold` need not lock.
  std::atomic<bool> closed = false;
  parallel::ForkSafe<std::shared_mutex> calls;  // Shared by calls, and exclusive for `close`.

  int threads() const { return parallel::thread_count(description.opened.threads); }

  // Returns a lock that keeps the device open for one call, or throws if it is already closed.
  std::shared_lock<std::shared_mutex> hold(const char* operation) {
    auto lock = closable ? std::shared_lock(calls.get()) : std::shared_lock<std::shared_mutex>();
    if (closed) {
      fail<std::runtime_error>(operation, "the device is closed");
    }
    return lock;
  }

  // The back end for arrays at `where`. The default device opens a GPU on first use; any other
  // device throws for a GPU that is not its own.
  Backend& at(const char* operation, Location where);

  // A copy of `gpus`, so that waiting for them holds up no other call.
  std::map<int, std::shared_ptr<Backend>> open_gpus() {
    const std::lock_guard lock(gpus_turn.get());
    return gpus;
  }
};

// The values that DeviceSettings::backend may take.
std::vector<std::string_view> names();

// Opens the CPU back end, and a GPU's if the settings ask for one. A setting that cannot be met
// gives a warning and a fallback, or throws if allow_fallback is off.
std::shared_ptr<State> open(const DeviceSettings& settings, const WarningHandler& warn,
                            bool closable);

// The default device's back end for arrays at `where`.
inline Backend& default_at(const char* operation, Location where) {
  return default_device().state()->at(operation, where);
}

}  // namespace lotcast::backend
