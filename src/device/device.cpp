#include <omp.h>
#include <sys/utsname.h>

#include <algorithm>
#include <iostream>
#include <mutex>

#include "device/state.h"

namespace lotcast {
namespace {

std::string simd_name(const cpu::Kernels* kernels) {
  return DeviceConfig({.simd = kernels->name}).settings().simd;  // In its lower-case spelling.
}

class Opener {
 public:
  Opener(device::State& state, const WarningHandler& warn) : state_(state), warn_(warn) {}

  void choose_backend() {
    const DeviceSettings& requested = state_.requested;
    const std::string no_cuda = "this build of lotcast has no CUDA back end";
    if (requested.backend == "cuda") {
      fall_back(no_cuda, "the CPU");
    } else if (requested.index != 0) {
      fall_back(check::text("there is no CPU device ", requested.index), "device 0");
    } else if (requested.backend == "auto") {
      state_.reasons.push_back(no_cuda + ", so auto is the CPU");
    }
    if (requested.queues != 1 || requested.workspace_bytes != 0) {
      state_.reasons.emplace_back("queues and workspace_bytes apply only to a GPU");
    }
    state_.opened = {
        .backend = "cpu", .threads = requested.threads, .allow_fallback = requested.allow_fallback};
  }

  void choose_simd() {
    const auto& supported = cpu::supported_kernels();
    const std::string& wanted = state_.requested.simd;
    const auto found = std::find_if(supported.begin(), supported.end(),
                                    [&](auto* kernels) { return simd_name(kernels) == wanted; });
    state_.kernels = found != supported.end() ? *found : supported.front();
    state_.opened.simd = simd_name(state_.kernels);
    if (found == supported.end() && wanted != "auto") {
      fall_back("this machine does not run SIMD target " + wanted, state_.opened.simd);
    }
  }

 private:
  void fall_back(const std::string& reason, const std::string& instead) {
    if (!state_.requested.allow_fallback) {
      check::fail<std::runtime_error>("open_device", reason, ", and allow_fallback is off");
    }
    state_.reasons.push_back(reason + "; using " + instead);
    if (warn_) {
      warn_(state_.reasons.back());
    } else {
      std::cerr << "lotcast: " << state_.reasons.back() << '\n';
    }
  }

  device::State& state_;
  const WarningHandler& warn_;
};

}  // namespace

Device open_device(const DeviceConfig& config, const WarningHandler& warn) {
  auto state = std::make_shared<device::State>();
  state->requested = config.settings();
  Opener opener(*state, warn);
  opener.choose_backend();
  opener.choose_simd();
  return Device(std::move(state));
}

const Device& default_device() {
  // Never destroyed, so that threads which outlive main can still use it.
  static const Device* const device = [] {
    auto* opened = new Device(open_device(DeviceConfig::from_env()));
    opened->state()->closable = false;
    return opened;
  }();
  return *device;
}

Device& Device::operator=(Device&& other) noexcept {
  if (this != &other) {
    close();
    state_ = std::move(other.state_);
  }
  return *this;
}

const std::shared_ptr<device::State>& Device::state() const {
  if (!state_) {
    check::fail<std::runtime_error>("Device", "the device was moved from");
  }
  return state_;
}

DeviceDescription Device::describe() const {
  const device::Use use("describe", *state());
  utsname system{};
  uname(&system);
  DeviceDescription description = {state_->requested, state_->opened,      state_->reasons,
                                   system.machine,    omp_get_num_procs(), {}};
  description.opened.threads = state_->threads();
  for (const cpu::Kernels* kernels : cpu::supported_kernels()) {
    description.simd_targets.push_back(simd_name(kernels));
  }
  return description;
}

void Device::close() noexcept {
  if (state_ && state_->closable) {
    state_->closed = true;  // First, so that a stream of new calls cannot starve the wait.
    const std::unique_lock wait(state_->calls);
  }
}

bool Device::closed() const {
  return !state_ || state_->closed;
}

}  // namespace lotcast
