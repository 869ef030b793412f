#include <omp.h>
#include <sys/utsname.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <mutex>
#include <utility>

#include "backend/device.h"

namespace lotcast {
namespace {

std::string simd_name(const cpu::Kernels* kernels) {
  return DeviceConfig({.simd = kernels->name}).settings().simd;  // In its lower-case spelling.
}

class Opener {
 public:
  Opener(backend::State& state, const WarningHandler& warn) : state_(state), warn_(warn) {}

  void choose_backend() {
    const DeviceSettings& requested = state_.requested;
    std::string no_gpu = "the default device opens a GPU only for arrays that are there";
    if (requested.backend == "cuda" || (requested.backend == "auto" && state_.closable)) {
      state_.gpu = cuda::open_gpu(requested, no_gpu);
    }
    if (state_.gpu) {
      state_.opened = requested;
      state_.opened.backend = "cuda";
      return;
    }
    if (requested.backend == "cuda") {
      fall_back(no_gpu, "the CPU");
    } else if (requested.index != 0 && (state_.closable || requested.backend == "cpu")) {
      fall_back(text("there is no CPU device ", requested.index), "device 0");
    } else if (requested.backend == "auto") {
      state_.reasons.push_back(no_gpu + ", so auto is the CPU");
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
      fail<std::runtime_error>("open_device", reason, ", and allow_fallback is off");
    }
    state_.reasons.push_back(reason + "; using " + instead);
    if (warn_) {
      warn_(state_.reasons.back());
    } else {
      std::cerr << "lotcast: " << state_.reasons.back() << '\n';
    }
  }

  backend::State& state_;
  const WarningHandler& warn_;
};

Device open(const DeviceConfig& config, const WarningHandler& warn, bool closable) {
  auto state = std::make_shared<backend::State>();
  state->requested = config.settings();
  state->closable = closable;
  Opener opener(*state, warn);
  opener.choose_backend();
  opener.choose_simd();
  return Device(std::move(state));
}

}  // namespace

Device open_device(const DeviceConfig& config, const WarningHandler& warn) {
  return open(config, warn, true);
}

const Device& default_device() {
  return parallel::once([] { return open(DeviceConfig::from_env(), {}, false); });
}

cuda::Gpu& backend::gpu_for(const char* operation, const State& state, int index) {
  if (state.gpu && state.gpu->index == index) {
    return *state.gpu;
  }
  if (state.closable) {
    fail<TypeError>(operation, "the arrays are on GPU ", index, ", but the device is ",
                    state.gpu ? text("GPU ", state.gpu->index) : "the CPU");
  }
  static auto& others = *new std::map<int, std::shared_ptr<cuda::Gpu>>();
  static std::mutex turn;
  const std::lock_guard lock(turn);
  std::shared_ptr<cuda::Gpu>& gpu = others[index];
  if (!gpu) {
    DeviceSettings settings = state.requested;
    settings.index = index;
    std::string why_not;
    gpu = cuda::open_gpu(settings, why_not);
    if (!gpu) {
      fail<std::runtime_error>(operation, "the arrays are on GPU ", index, ", but ", why_not);
    }
  }
  return *gpu;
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
  const backend::Use use("describe", *state());
  utsname system{};
  uname(&system);
  DeviceDescription description = {state_->requested,
                                   state_->opened,
                                   state_->reasons,
                                   system.machine,
                                   omp_get_num_procs(),
                                   {},
                                   {}};
  if (state_->gpu) {
    description.gpu = state_->gpu->properties;
  }
  description.opened.threads = state_->threads();
  for (const cpu::Kernels* kernels : cpu::supported_kernels()) {
    description.simd_targets.push_back(simd_name(kernels));
  }
  return description;
}

void Device::close() noexcept {
  if (state_ && state_->closable) {
    state_->closed = true;  // First, so that a stream of new calls cannot starve the wait.
    const std::unique_lock wait(state_->calls.get());
    try {
      if (const auto gpu = std::exchange(state_->gpu, nullptr)) {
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
