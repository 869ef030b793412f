// An open GPU. This is all that the library asks of the CUDA runtime.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "backend/cuda/launch.h"
#include "lotcast/device.h"

namespace lotcast::cuda {

template <class T>
struct KeptSet;

// The arguments of any kernel. sampling_kernels.h and balancing_kernels.h define them.
template <class... Arguments>
using AnyOf = std::variant<const Arguments*...>;
using Kernel =
    AnyOf<struct Sample, struct Verify, struct VerifyByRejection, struct Score, KeptSet<float>,
          KeptSet<int32_t>, struct SampleFromProbs, struct Summarise, struct Merge, struct Answer,
          struct DrawMerged, struct ScoreMerged, struct CopySlices, struct FreshEntropy,
          struct Solve, struct Count, struct Route, struct WriteProgram, struct WriteShares,
          struct Dispatch, struct SolveLp>;

class Gpu {
 public:
  // The few words that kernels keep between calls.
  struct Counters {
    uint32_t tickets;
    uint32_t dispatch_faults;
  };

  virtual ~Gpu() = default;

  // These do not wait for the stream. All but `upload` may be called while a graph is captured.
  virtual bool is_capturing(void* stream) = 0;
  virtual void launch(const Kernel& kernel, const Launch& launch, void* stream) = 0;
  virtual std::byte* borrow(size_t bytes, void* stream) = 0;
  virtual std::byte* upload(std::vector<std::byte> bytes,
                            void* stream) = 0;  // Into borrowed memory.
  virtual void give_back(std::byte* memory, void* stream) noexcept = 0;

  // Memory with these contents that outlives a call. It may be allocated during a capture.
  virtual std::shared_ptr<std::byte> allocate(std::span<const std::byte> contents) = 0;
  // If the stream is being captured, its graph shares in owning the memory.
  virtual void keep_for_graph(const std::shared_ptr<std::byte>& memory, void* stream) = 0;
  // For a kernel on this stream.
  virtual Counters* counters(void* stream) = 0;

  // How many clusters of this size fit, if each CTA has a multiprocessor to itself.
  virtual int clusters_at_once(int size) = 0;

  // These wait: `copy` for the stream, in either direction, and `finish` for all streams.
  virtual void copy(void* to, const void* from, size_t bytes, void* stream) = 0;
  virtual void finish() = 0;

  int index = 0;
  GpuProperties properties;
};

// Opens the GPU that the settings name. Returns null, and says why, if there is none.
std::shared_ptr<Gpu> open_gpu(const DeviceSettings& settings, std::string& why_not);

}  // namespace lotcast::cuda
