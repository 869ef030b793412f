// Opens the CUDA back end, and implements its calls that neither sample nor balance.
#include "backend/cuda/backend.h"

namespace lotcast::cuda {

std::shared_ptr<backend::Backend> open(DeviceDescription& device, std::string& why_not) {
  std::shared_ptr<Gpu> gpu = open_gpu(device.requested, why_not);
  if (!gpu) {
    return nullptr;
  }
  device.gpu = gpu->properties;
  return std::make_shared<Backend>(std::move(gpu));
}

std::vector<std::byte> Backend::gather_zeros(Group& group, size_t bytes, Location where) {
  Queue queue("refuse", *gpu, where.stream);
  if (queue.is_capturing()) {
    return {};  // Nothing runs during a capture, so no rank is waiting.
  }
  std::vector<std::byte> all(bytes * group.size());
  View zeros(all.data(), DType::boolean, {static_cast<int64_t>(bytes)});
  queue.stage("zeros", zeros);
  read(all, queue.all_gather(&group, static_cast<const std::byte*>(zeros.data), bytes), where);
  return all;
}

void Backend::read(std::span<std::byte> to, const void* from, Location where) {
  gpu->copy(to.data(), from, to.size(), where.stream);
}

}  // namespace lotcast::cuda
