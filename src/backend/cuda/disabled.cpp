// What a build without nvcc has in place of runtime.cpp and the kernels.
#include "backend/cuda/gpu.h"

namespace lotcast::cuda {

std::shared_ptr<Gpu> open_gpu(const DeviceSettings& /*settings*/, std::string& why_not) {
  why_not = "this build of lotcast has no CUDA back end";
  return nullptr;
}

}  // namespace lotcast::cuda
