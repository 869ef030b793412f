// Opens the CPU back end on a SIMD target, and implements its reads and gathers of plain bytes.
#include "backend/cpu/backend.h"

#include <cctype>

#include "lotcast/device.h"

namespace lotcast::cpu {

std::shared_ptr<backend::Backend> open(DeviceDescription& device, std::string& why_not) {
  std::vector<std::string>& names = device.simd_targets;
  for (const Kernels* kernels : supported_kernels()) {
    std::string& name = names.emplace_back(kernels->name);
    std::ranges::transform(name, name.begin(), [](char letter) { return std::tolower(letter); });
  }
  const std::string& wanted = device.requested.simd;
  const auto found = std::ranges::find(names, wanted);
  if (found == names.end() && wanted != "auto") {
    why_not = "this machine does not run SIMD target " + wanted;
  }
  const size_t chosen = found != names.end() ? found - names.begin() : 0;
  device.opened.simd = names[chosen];
  return std::make_shared<Backend>(*supported_kernels()[chosen], device.requested.threads);
}

std::vector<std::byte> Backend::gather_zeros(Group& group, size_t bytes, Location /*where*/) {
  std::vector<std::byte> all(bytes * group.size());
  group.all_gather(std::vector<std::byte>(bytes), all);
  return all;
}

void Backend::read(std::span<std::byte> to, const void* from, Location /*where*/) {
  std::copy_n(static_cast<const std::byte*>(from), to.size(), to.data());
}

}  // namespace lotcast::cpu
