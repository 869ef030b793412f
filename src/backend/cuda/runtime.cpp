// Implements Gpu with the CUDA runtime.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <tuple>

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
  // For freeing, which has no way to report a failure.
  Current(int index, std::nothrow_t) {
    driver().get(&previous_);
    result_ = cudaSetDevice(index);
    cudaThreadExchangeStreamCaptureMode(&mode_);
  }
  explicit Current(int index) : Current(index, std::nothrow) { require(result_, "use the GPU"); }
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
  cudaError_t result_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// Memory that graphs have let go of. CUDA says so in a callback that may make no CUDA call, so the
// next allocation does the freeing. The list is never destroyed, since a graph may outlive all
// statics.
class Released {
 public:
  using Memory = std::shared_ptr<std::byte>;

  static void add(void* memory) {
    const std::lock_guard lock(all().mutex_);
    all().list_.emplace_back(static_cast<Memory*>(memory));
  }
  static void free() {
    std::vector<std::unique_ptr<Memory>> taken;
    const std::lock_guard lock(all().mutex_);  // It is unlocked before `taken` is freed.
    taken.swap(all().list_);
  }

 private:
  static Released& all() {
    static auto* released = new Released();
    return *released;
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Memory>> list_;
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
    for (const Upload& upload : uploads_) {
      cudaEventSynchronize(upload.copied.get());
    }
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
    prepare(kernel.index(), function);
    cudaLaunchAttribute attributes[2] = {};
    attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    // Only the code that has clusters waits for the previous kernel itself, in
    // follow_earlier_kernel.
    attributes[0].val.programmaticStreamSerializationAllowed = properties.clusters ? 1 : 0;
    attributes[1].id = cudaLaunchAttributeClusterDimension;
    attributes[1].val.clusterDim = {static_cast<unsigned>(launch.cluster), 1, 1};
    const cudaLaunchConfig_t config = {dim3(launch.ctas),   dim3(kThreads),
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
  std::byte* upload(std::vector<std::byte> bytes, void* stream) override {
    const Current current(index);
    start();
    cudaStream_t queue = settings_.queues == 2 ? queues_[1] : stream_of(stream);
    cudaEvent_t copied = nullptr;
    require(cudaEventCreateWithFlags(&copied, cudaEventDisableTiming), "make an event");
    Upload upload = {{copied, cudaEventDestroy}, std::move(bytes)};
    std::byte* memory = from_pool(upload.bytes.size(), queue);
    require(cudaMemcpyAsync(memory, upload.bytes.data(), upload.bytes.size(),
                            cudaMemcpyHostToDevice, queue),
            "copy to the GPU");
    require(cudaEventRecord(copied, queue), "record an event");
    if (queue != stream) {
      require(cudaStreamWaitEvent(stream_of(stream), copied), "order two streams");
    }
    const std::lock_guard lock(uploading_);
    while (!uploads_.empty() && cudaEventQuery(uploads_.front().copied.get()) == cudaSuccess) {
      uploads_.pop_front();
    }
    uploads_.push_back(std::move(upload));
    return memory;
  }

  void give_back(std::byte* memory, void* stream) noexcept override {
    const Current current(index, std::nothrow);
    cudaFreeAsync(memory, stream_of(stream));
  }

  std::shared_ptr<std::byte> allocate(std::span<const std::byte> contents) override {
    const Current current(index);
    start();
    Released::free();
    void* memory = nullptr;
    require(cudaMalloc(&memory, contents.size()), "allocate");
    std::shared_ptr<std::byte> owner(static_cast<std::byte*>(memory), [gpu = index](void* held) {
      const Current freeing(gpu, std::nothrow);
      cudaFree(held);
    });
    copy(memory, contents.data(), contents.size(), queues_[0]);
    return owner;
  }

  void keep_for_graph(const std::shared_ptr<std::byte>& memory, void* stream) override {
    const Current current(index);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    cudaGraph_t graph = nullptr;
    require(cudaStreamGetCaptureInfo(stream_of(stream), &status, nullptr, &graph),
            "ask about the stream");
    if (status == cudaStreamCaptureStatusActive) {
      auto share = std::make_unique<Released::Memory>(memory);
      cudaUserObject_t object = nullptr;
      require(cudaUserObjectCreate(&object, share.get(), Released::add, 1,
                                   cudaUserObjectNoDestructorSync),
              "give memory to a graph");
      std::ignore = share.release();
      require(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove),
              "give memory to a graph");
    }
  }

  Counters* counters(void* stream) override {
    std::call_once(counted_,
                   [&] { counters_ = allocate(std::array<std::byte, sizeof(Counters)>{}); });
    keep_for_graph(counters_, stream);
    return reinterpret_cast<Counters*>(counters_.get());
  }

  // A cluster must lie within one GPC, a group of multiprocessors, and GPCs differ in size.
  int clusters_at_once(int size) override {
    std::call_once(measured_, [&] {
      const Current current(index);
      const void* function = entry<Sample>();
      prepare(Kernel(static_cast<const Sample*>(nullptr)).index(), function);
      for (unsigned ctas = 2; ctas <= kLargestCluster; ++ctas) {
        cudaLaunchAttribute cluster{};
        cluster.id = cudaLaunchAttributeClusterDimension;
        cluster.val.clusterDim = {ctas, 1, 1};
        const cudaLaunchConfig_t config = {
            dim3(ctas), dim3(kThreads), static_cast<size_t>(properties.shared_bytes),
            nullptr,    &cluster,       1};
        require(cudaOccupancyMaxActiveClusters(&clusters_[ctas], function, &config),
                "count the clusters that fit");
      }
    });
    return clusters_[size];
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
  // A copy from the host may read its source after the call has returned, so that is kept till
  // then.
  struct Upload {
    std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> copied;
    std::vector<std::byte> bytes;
  };

  // Raises a kernel's limit on shared memory. A launch still takes only as much as it asks for.
  void prepare(size_t kernel, const void* function) {
    std::call_once(prepared_[kernel], [&] {
      require(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   static_cast<int>(properties.shared_bytes)),
              "load a kernel");
      used_ = true;
    });
  }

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
  std::once_flag started_, counted_, measured_, prepared_[std::variant_size_v<Kernel>];
  std::atomic<bool> used_ = false;
  cudaStream_t queues_[2] = {};
  cudaMemPool_t pool_ = nullptr;
  std::shared_ptr<std::byte> counters_;
  int clusters_[kLargestCluster + 1] = {};
  std::mutex uploading_;
  std::deque<Upload> uploads_;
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
