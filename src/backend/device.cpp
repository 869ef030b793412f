// Chooses and opens a device's back ends.
#include "backend/device.h"

#include <iostream>

namespace lotcast {

// Each back end's folder defines this one function. It opens what `device.requested` asks for, and
// records what it opened in `device`. If it cannot meet the request, it sets `why_not`. A GPU back
// end then returns null, while the CPU's falls back to another SIMD target.
#define LOTCAST_BACKEND(name)                                                              \
  namespace name {                                                                         \
  std::shared_ptr<backend::Backend> open(DeviceDescription& device, std::string& why_not); \
  }
LOTCAST_BACKEND(cpu)
// The build defines this as LOTCAST_BACKEND(name) for each of `gpu_backends` in CMakeLists.txt.
LOTCAST_GPU_BACKENDS
#undef LOTCAST_BACKEND

namespace backend {
namespace {

#define LOTCAST_BACKEND(name) {#name, name::open},
constexpr std::pair<std::string_view, decltype(&cpu::open)> kGpuBackends[] = {LOTCAST_GPU_BACKENDS};

// Opens the GPU back end named `wanted`, or for "auto" the first that works, or returns null.
std::shared_ptr<Backend> open_gpu(std::string_view wanted, DeviceDescription& device,
                                  std::string& why_not) {
  for (const auto& [name, open] : kGpuBackends) {
    if (auto gpu = wanted == name || wanted == "auto" ? open(device, why_not) : nullptr) {
      device.opened = device.requested;
      device.opened.backend = name;
      return gpu;
    }
  }
  return nullptr;
}

}  // namespace

std::vector<std::string_view> names() {
  std::vector<std::string_view> all = {"auto", "cpu"};
  for (const auto& gpu : kGpuBackends) {
    all.push_back(gpu.first);
  }
  return all;
}

std::shared_ptr<State> open(const DeviceSettings& settings, const WarningHandler& warn,
                            bool closable) {
  auto state = std::make_shared<State>();
  state->closable = closable;
  DeviceDescription& device = state->description;
  device.requested = settings;
  const auto fall_back = [&](const std::string& reason, const std::string& instead) {
    if (!settings.allow_fallback) {
      fail<std::runtime_error>("open_device", reason, ", and allow_fallback is off");
    }
    device.reasons.push_back(reason + "; using " + instead);
    warn ? warn(device.reasons.back())
         : void(std::cerr << "lotcast: " << device.reasons.back() << '\n');
  };

  const bool automatic = settings.backend == "auto";
  std::string no_gpu = "the default device opens a GPU only for arrays that are there";
  if (auto gpu = automatic && !closable ? nullptr : open_gpu(settings.backend, device, no_gpu)) {
    state->gpus[static_cast<int>(settings.index)] = std::move(gpu);
  } else {
    if (!automatic && settings.backend != "cpu") {
      fall_back(no_gpu, "the CPU");
    } else if (settings.index != 0 && (closable || !automatic)) {
      fall_back(text("there is no CPU device ", settings.index), "device 0");
    } else if (automatic) {
      device.reasons.push_back(no_gpu + ", so auto is the CPU");
    }
    if (settings.queues != 1 || settings.workspace_bytes != 0) {
      device.reasons.emplace_back("queues and workspace_bytes apply only to a GPU");
    }
    device.opened = {
        .backend = "cpu", .threads = settings.threads, .allow_fallback = settings.allow_fallback};
  }
  std::string no_target;
  state->host = cpu::open(device, no_target);
  if (!no_target.empty()) {
    fall_back(no_target, device.opened.simd);
  }
  return state;
}

Backend& State::at(const char* operation, Location where) {
  if (!where.on_gpu()) {
    return *host;
  }
  const std::lock_guard lock(gpus_turn.get());
  if (const auto found = gpus.find(where.gpu); found != gpus.end()) {
    return *found->second;
  }
  if (closable) {
    fail<TypeError>(operation, "the arrays are on GPU ", where.gpu, ", but the device is ",
                    gpus.empty() ? "the CPU" : text("GPU ", description.opened.index));
  }
  DeviceDescription device = description;
  device.requested.index = where.gpu;
  std::string why_not;
  std::shared_ptr<Backend> opened = open_gpu("auto", device, why_not);
  if (!opened) {
    fail<std::runtime_error>(operation, "the arrays are on GPU ", where.gpu, ", but ", why_not);
  }
  return *(gpus[where.gpu] = std::move(opened));
}

}  // namespace backend
}  // namespace lotcast
