#include "device/threads.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "device/float_mode.h"

namespace lotcast::device {
namespace {

// OpenMP's pool does not survive a fork, and waiting for it in the child would hang. The handler
// is set at load, because another library may start the shared pool before our first call.
std::atomic<bool> forked = false;
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

int default_threads() {
  return omp_get_max_threads();
}

void run_in_parallel(int threads, int64_t count, LoopBody body, const void* closure) {
  if (forked) {
    for (int64_t index = 0; index < count; ++index) {
      body(closure, 0, index);
    }
    return;
  }
  // Each thread starts on its own piece, which keeps a short loop's data in the same core's cache
  // from call to call. The rest is shared out on demand, since rows differ in cost.
  const int64_t piece = std::max<int64_t>(1, count / (int64_t{threads} * 16));
  std::atomic<int64_t> taken = 0;
#pragma omp parallel num_threads(threads)
  {
    const IeeeMode mode;
    const int thread = omp_get_thread_num();
    const int team = omp_get_num_threads();
    for (int64_t begin = thread * piece; begin < count; begin = (team + taken++) * piece) {
      for (int64_t index = begin; index < std::min(begin + piece, count); ++index) {
        body(closure, thread, index);
      }
    }
  }
}

}  // namespace lotcast::device
