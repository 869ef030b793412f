// How a kernel is launched, and where its CTAs keep their working arrays.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lotcast::cuda {

// Every CTA has this many threads, so that loops over them unroll. Two fit on a multiprocessor.
inline constexpr int kThreads = 256;
inline constexpr int kWarps = kThreads / 32;
inline constexpr int kLargestCluster = 8;
// The start of shared memory is for reductions and a row's description. Scratch may follow.
inline constexpr size_t kHeaderBytes = 5120;

struct Launch {
  int ctas = 1;
  int cluster = 1;
  size_t shared_bytes = kHeaderBytes;
};

// A CTA's scratch is in shared memory if it fits, and otherwise in the device's workspace.
struct ScratchSpace {
  std::byte* workspace = nullptr;
  size_t bytes = 0;
};

// The address by which the CUDA runtime launches the kernel that takes these arguments.
template <class Arguments>
const void* entry();

}  // namespace lotcast::cuda
