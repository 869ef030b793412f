// Locks and one-time values that still work in a forked child, where the thread that held them, or
// was making them, no longer exists.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

namespace lotcast::parallel {

// How many forks lie between the process that loaded the library and this one.
uint32_t fork_depth();

// No fork happens while this is held. Hold it only for a few steps that wait for nothing.
std::mutex& fork_gate();

// A mutex that a forked child can lock, even if another thread held it at the fork.
template <class Mutex>
class ForkSafe {
 public:
  // The mutex. If a fork left it locked, it is replaced, and repair() mends what it guarded.
  template <class Repair>
  Mutex& get(const Repair& repair) {
    if (depth_.load(std::memory_order_acquire) != fork_depth()) [[unlikely]] {
      const std::lock_guard gate(fork_gate());
      if (depth_ != fork_depth() && !std::unique_lock(mutex_, std::try_to_lock)) {
        std::construct_at(&mutex_);
        repair();
      }
      depth_ = fork_depth();
    }
    return mutex_;
  }
  Mutex& get() {
    return get([] {});
  }

 private:
  Mutex mutex_;
  std::atomic<uint32_t> depth_ = fork_depth();
};

// Returns make()'s result, cached for each lambda type. Racing threads may each call make(). Unlike
// a static variable it takes no lock and is never destroyed, so threads that outlive main can use
// it.
template <class Make>
const auto& once(const Make& make) {
  using Value = decltype(make());
  static std::atomic<const Value*> kept = nullptr;
  const Value* value = kept.load(std::memory_order_acquire);
  if (value == nullptr) [[unlikely]] {
    auto made = std::make_unique<const Value>(make());
    if (kept.compare_exchange_strong(value, made.get())) {
      value = made.release();
    }
  }
  return *value;
}

}  // namespace lotcast::parallel
