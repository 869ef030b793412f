// The Device handle: opening, describing and closing it, and the default device.
#include <omp.h>
#include <sys/utsname.h>

#include <mutex>
#include <utility>

#include "backend/device.h"

namespace lotcast {

Device open_device(const DeviceConfig& config, const WarningHandler& warn) {
  return Device(backend::open(config.settings(), warn, true));
}

const Device& default_device() {
  return parallel::once(
      [] { return Device(backend::open(DeviceConfig::from_env().settings(), {}, false)); });
}

Device& Device::operator=(Device&& other) noexcept {
  if (this != &other) {
    close();
    state_ = std::move(other.state_);
  }
  return *this;
}

const std::shared_ptr<backend::State>& Device::state() const {
  if (!state_) {
    fail<std::runtime_error>("Device", "the device was moved from");
  }
  return state_;
}

DeviceDescription Device::describe() const {
  const auto held = state()->hold("describe");
  utsname system{};
  uname(&system);
  DeviceDescription description = state_->description;
  description.architecture = system.machine;
  description.cores = omp_get_num_procs();
  description.opened.threads = state_->threads();
  return description;
}

void Device::close() noexcept {
  if (state_ && state_->closable) {
    state_->closed = true;  // Set first, so that new calls fail and cannot starve the wait.
    const std::unique_lock wait(state_->calls.get());
    try {
      for (const auto& [index, gpu] : std::exchange(state_->gpus, {})) {
        gpu->finish();
      }
    } catch (const std::runtime_error&) {
      // A failed GPU has no work left, and gives the same error to whoever next reads from it.
    }
  }
}

bool Device::closed() const {
  return !state_ || state_->closed;
}

}  // namespace lotcast
