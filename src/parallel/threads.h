// The library's one parallel loop.
#pragma once

#include <chrono>
#include <cstdint>

namespace lotcast::parallel {

inline constexpr int kMaxThreadsPerRow = 16;

// How long a worker looks for another loop before it sleeps. It spans the gap between back-to-back
// calls.
inline constexpr std::chrono::microseconds kPatience{50};

using LoopBody = void (*)(const void* closure, int thread, int64_t index);
void run_in_parallel(int threads, int64_t count, LoopBody body, const void* closure);

// Calls body(thread, index) for each index below `count`, with `thread` below `threads`. An
// exception in one body ends the loop, and is rethrown here. Workers run under IeeeMode; the
// calling thread must set its own floating-point mode.
template <class Body>
void parallel_for(int threads, int64_t count, const Body& body) {
  if (threads <= 1 || count <= 1) {
    for (int64_t index = 0; index < count; ++index) {
      body(0, index);
    }
    return;
  }
  const LoopBody call = [](const void* closure, int thread, int64_t index) {
    (*static_cast<const Body*>(closure))(thread, index);
  };
  run_in_parallel(threads, count, call, &body);
}

}  // namespace lotcast::parallel
