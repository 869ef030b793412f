// One call's work on a stream, and the device memory that it borrows for as long as that runs.
#pragma once

#include <vector>

#include "arrays/seeds.h"
#include "backend/cuda/gpu.h"
#include "backend/cuda/policy.h"
#include "lotcast/group.h"

namespace lotcast::cuda {

class Queue {
 public:
  Queue(const char* operation, Gpu& gpu, void* stream)
      : operation_(operation), gpu_(gpu), stream_(stream) {}
  Queue(const Queue&) = delete;
  ~Queue();

  Gpu& gpu() const { return gpu_; }
  const GpuProperties& properties() const { return gpu_.properties; }
  Location location() const { return {gpu_.index, stream_}; }
  bool is_capturing() const { return gpu_.is_capturing(stream_); }

  // The destructor frees the memory in stream order, so work queued before then can use it.
  template <class T = std::byte>
  T* borrow(size_t count) {
    borrowed_.reserve(borrowed_.size() + 1);
    return reinterpret_cast<T*>(
        borrowed_.emplace_back(gpu_.borrow(std::max<size_t>(count * sizeof(T), 1), stream_)));
  }

  // Gives each CTA `bytes` of scratch: in shared memory if the launch made room there, and
  // otherwise in borrowed workspace.
  ScratchSpace space(const Launch& launch, size_t bytes) {
    return {launch.shared_bytes == kHeaderBytes + bytes ? nullptr : borrow(bytes * launch.ctas),
            bytes};
  }

  template <class Arguments>
  void launch(const Arguments& arguments, const Launch& launch) {
    gpu_.launch(&arguments, launch, stream_);
  }

  // Returns `count` values from each rank, rank 0's first. With no group it returns `mine`.
  template <class T>
  const T* all_gather(Group* group, const T* mine, size_t count) {
    if (group == nullptr) {
      return mine;
    }
    const std::span all(borrow<T>(count * group->size()), count * group->size());
    group->all_gather_on_gpu(std::as_bytes(std::span(mine, count)), std::as_writable_bytes(all),
                             location());
    return all.data();
  }

  // If the array is on the host, these copy it to the GPU and point the argument at the copy.
  void stage(const char* name, View& view);
  void stage(const char* name, arrays::Matrix& matrix);
  void stage(const char* name, PerRow& values);
  // Stages the options of arrays/seeds.h, or clears them if they are not `used`.
  template <class Options>
  void stage_seeds(Options& o, bool used) {
    if (!used) {
      o.seed = o.position = o.stream = o.entropy = {};
      if constexpr (requires { o.seeded; }) {
        o.seeded = {};
      }
      return;
    }
    if (arrays::on_host(o.position) > 0 && is_capturing()) {
      fail(operation_, "position must be on the GPU while a graph is captured; from the ",
           "host, every replay would repeat the same noise");
    }
    stage("seed", o.seed);
    stage("position", o.position);
    stage("stream", o.stream);
    if constexpr (requires { o.seeded; }) {
      stage("seeded", o.seeded);
    }
    arrays::needs_entropy(o) ? stage_entropy(o.entropy) : void(o.entropy = {});
  }

 private:
  void stage_entropy(PerRow& entropy);

  const char* operation_;
  Gpu& gpu_;
  void* stream_;
  std::vector<std::byte*> borrowed_;
};

}  // namespace lotcast::cuda
