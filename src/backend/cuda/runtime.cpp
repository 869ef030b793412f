// Implements Gpu with the CUDA runtime.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "arrays/fail.h"
#include "backend/cuda/gpu.h"

namespace lotcast::cuda {
namespace {

void require(cudaError_t result, const char* doing) {
  if (result != cudaSuccess) {
    cudaGetLastError();
    fail<std::runtime_error>("CUDA", "could not ", doing, ": ", cudaGetErrorString(result));
  }
}

cudaStream_t stream_of(void* stream) {
  return static_cast<cudaStream_t>(stream);
}

// While it lives, the GPU is this thread's current one, and relaxed capture mode allows calls such
// as cudaMalloc during a capture. It restores the previous context through the driver API, since
// cudaSetDevice would make a context where there was none.
class Current {
 public:
  // A failure here shows in the call that follows.
  explicit Current(int index) {
    driver().get(&previous_);
    cudaSetDevice(index);
    cudaThreadExchangeStreamCaptureMode(&mode_);
  }
  ~Current() {
    cudaThreadExchangeStreamCaptureMode(&mode_);
    driver().set(previous_);
  }
  Current(const Current&) = delete;

 private:
  // A GPU is open, so the runtime has already loaded the driver's library and dlopen succeeds.
  struct Driver {
    void* library = dlopen("libcuda.so.1", RTLD_LAZY);
    decltype(&cuCtxGetCurrent) get =
        reinterpret_cast<decltype(get)>(dlsym(library, "cuCtxGetCurrent"));
    decltype(&cuCtxSetCurrent) set =
        reinterpret_cast<decltype(set)>(dlsym(library, "cuCtxSetCurrent"));
  };
  static const Driver& driver() {
    static const Driver loaded;
    return loaded;
  }

  CUcontext previous_ = nullptr;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// Compiled code serves later GPUs of its own major version, and PTX serves all later ones.
bool has_code_for(int capability) {
  const auto serves = [&](int built) {
    return built / 10 == capability / 10 && built <= capability;
  };
  return capability >= LOTCAST_PTX ||
         std::ranges::any_of(std::array{LOTCAST_ARCHITECTURES}, serves);
}

class RuntimeGpu final : public Gpu {
 public:
  RuntimeGpu(const DeviceSettings& settings, const cudaDeviceProp& found) : settings_(settings) {
    index = static_cast<int>(settings.index);
    properties = {found.name,
                  found.major * 10 + found.minor,
                  found.multiProcessorCount,
                  static_cast<int64_t>(found.totalGlobalMem),
                  static_cast<int64_t>(found.sharedMemPerBlockOptin),
                  found.clusterLaunch != 0 && found.major >= 9 && LOTCAST_PTX >= 90};
    if (settings.workspace_bytes > 0) {
      const Current current(index);
      start();
    }
  }

  ~RuntimeGpu() override {
    if (pool_ != nullptr) {
      cudaMemPoolDestroy(pool_);
    }
    for (cudaStream_t queue : queues_) {
      if (queue != nullptr) {
        cudaStreamDestroy(queue);
      }
    }
  }

  bool is_capturing(void* stream) override {
    const Current current(index);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    require(cudaStreamIsCapturing(stream_of(stream), &status), "ask about the stream");
    return status != cudaStreamCaptureStatusNone;
  }

  void launch(const Kernel& kernel, const Launch& launch, void* stream) override {
    const Current current(index);
    void* arguments = nullptr;
    const void* function = std::visit(
        [&]<class Arguments>(const Arguments* given) {
          arguments = const_cast<Arguments*>(given);
          return entry<Arguments>();
        },
        kernel);
    std::call_once(prepared_[kernel.index()], [&] {
      require(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   static_cast<int>(properties.shared_bytes)),
              "load a kernel");
      used_ = true;
    });
    cudaLaunchAttribute attributes[2] = {};
    attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    // Only the code that has clusters waits for the previous kernel itself, in
    // follow_earlier_kernel.
    attributes[0].val.programmaticStreamSerializationAllowed = properties.clusters ? 1 : 0;
    attributes[1].id = cudaLaunchAttributeClusterDimension;
    attributes[1].val.clusterDim = {static_cast<unsigned>(launch.cluster), 1, 1};
    const cudaLaunchConfig_t config = {dim3(launch.ctas),   dim3(launch.threads),
                                       launch.shared_bytes, stream_of(stream),
                                       attributes,          launch.cluster > 1 ? 2U : 1U};
    require(cudaLaunchKernelExC(&config, function, &arguments), "launch a kernel");
  }

  std::byte* borrow(size_t bytes, void* stream) override {
    const Current current(index);
    start();
    return from_pool(bytes, stream_of(stream));
  }

  // With a second queue, the copy does not wait behind the caller's earlier work.
  std::byte* upload(std::span<const std::byte> bytes, void* stream) override {
    const Current current(index);
    start();
    cudaStream_t queue = settings_.queues == 2 ? queues_[1] : stream_of(stream);
    std::byte* memory = from_pool(bytes.size(), queue);
    require(cudaMemcpyAsync(memory, bytes.data(), bytes.size(), cudaMemcpyHostToDevice, queue),
            "copy to the GPU");
    if (queue != stream) {
      cudaEvent_t copied = nullptr;
      require(cudaEventCreateWithFlags(&copied, cudaEventDisableTiming), "make an event");
      const std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> owner(copied,
                                                                            cudaEventDestroy);
      require(cudaEventRecord(copied, queue), "record an event");
      require(cudaStreamWaitEvent(stream_of(stream), copied), "order two streams");
    }
    return memory;
  }

  void give_back(std::byte* memory, void* stream) noexcept override {
    const Current current(index);
    cudaFreeAsync(memory, stream_of(stream));
  }

  std::shared_ptr<std::byte> allocate(std::span<const std::byte> contents) override {
    const Current current(index);
    start();
    void* memory = nullptr;
    require(cudaMalloc(&memory, contents.size()), "allocate");
    std::shared_ptr<std::byte> owner(static_cast<std::byte*>(memory), [gpu = index](void* held) {
      const Current freeing(gpu);
      cudaFree(held);
    });
    copy(memory, contents.data(), contents.size(), queues_[0]);
    return owner;
  }

  Counters* counters() override {
    std::call_once(counted_,
                   [&] { counters_ = allocate(std::array<std::byte, sizeof(Counters)>{}); });
    return reinterpret_cast<Counters*>(counters_.get());
  }

  void copy(void* to, const void* from, size_t bytes, void* stream) override {
    const Current current(index);
    require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(stream)), "copy");
    require(cudaStreamSynchronize(stream_of(stream)), "finish a stream's work");
  }

  void finish() override {
    if (used_) {
      const Current current(index);
      require(cudaDeviceSynchronize(), "finish the GPU's work");
    }
  }

 private:
  // Makes the streams and the pool on first use. They need a CUDA context, which takes GPU memory,
  // so merely opening a GPU avoids them unless workspace_bytes is set.
  void start() {
    std::call_once(started_, [&] {
      for (int64_t queue = 0; queue < settings_.queues; ++queue) {
        require(cudaStreamCreateWithFlags(&queues_[queue], cudaStreamNonBlocking), "make a stream");
      }
      cudaMemPoolProps pool{};
      pool.allocType = cudaMemAllocationTypePinned;
      pool.location = {cudaMemLocationTypeDevice, index};
      require(cudaMemPoolCreate(&pool_, &pool), "make a workspace");
      uint64_t keeps = UINT64_MAX;  // So that after warm-up no call goes to the driver for memory.
      require(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keeps),
              "make a workspace");
      if (settings_.workspace_bytes > 0) {
        give_back(from_pool(settings_.workspace_bytes, queues_[0]), queues_[0]);
        require(cudaStreamSynchronize(queues_[0]), "reserve workspace_bytes");
      }
    });
  }

  std::byte* from_pool(size_t bytes, cudaStream_t stream) {
    void* memory = nullptr;
    require(cudaMallocFromPoolAsync(&memory, bytes, pool_, stream), "borrow from the workspace");
    return static_cast<std::byte*>(memory);
  }

  DeviceSettings settings_;
  std::once_flag started_, counted_, prepared_[std::variant_size_v<Kernel>];
  std::atomic<bool> used_ = false;
  cudaStream_t queues_[2] = {};
  cudaMemPool_t pool_ = nullptr;
  std::shared_ptr<std::byte> counters_;
};

}  // namespace

std::shared_ptr<Gpu> open_gpu(const DeviceSettings& settings, std::string& why_not) {
  cudaDeviceProp found{};
  if (const cudaError_t result = cudaGetDeviceProperties(&found, static_cast<int>(settings.index));
      result != cudaSuccess) {
    cudaGetLastError();
    why_not = text("CUDA has no GPU ", settings.index, " (", cudaGetErrorString(result), ")");
    return nullptr;
  }
  if (!has_code_for(found.major * 10 + found.minor)) {
    why_not = text("this build of lotcast has no code for ", found.name, ", of compute capability ",
                   found.major, ".", found.minor);
    return nullptr;
  }
  return std::make_shared<RuntimeGpu>(settings, found);
}

}  // namespace lotcast::cuda
