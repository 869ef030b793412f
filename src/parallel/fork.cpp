// The pthread_atfork handlers, which count forks and hold the gate across each one.
#include "parallel/fork.h"

#include <pthread.h>

namespace lotcast::parallel {
namespace {

std::atomic<uint32_t> depth = 0;
std::mutex gate;

[[maybe_unused]] const int kHandlers = pthread_atfork([] { gate.lock(); }, [] { gate.unlock(); },
                                                      [] {
                                                        ++depth;
                                                        gate.unlock();
                                                      });

}  // namespace

uint32_t fork_depth() {
  return depth.load(std::memory_order_relaxed);
}

std::mutex& fork_gate() {
  return gate;
}

}  // namespace lotcast::parallel
