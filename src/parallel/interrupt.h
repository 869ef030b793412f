// Lets the application stop a long call, as Python does for Ctrl-C.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <utility>

namespace lotcast::parallel {

// While one is in scope, this thread's long calls run `check` periodically. A throw stops them.
class Interruptible {
 public:
  explicit Interruptible(std::function<void()> check)
      : check_(std::move(check)), outer_(std::exchange(current_, this)) {}
  ~Interruptible() { current_ = outer_; }
  Interruptible(const Interruptible&) = delete;

  // Long loops report their progress here, in arithmetic operations or thereabouts. It may throw.
  static void checkpoint(int64_t work) {
    if (current_ == nullptr) {
      return;
    }
    current_->work_ += work;
    if (current_->work_ >= kWorkPerLook) {
      current_->look();
    }
  }

  static constexpr int64_t kWorkPerLook = 1 << 18;

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{50};

  void look() {
    work_ = 0;
    if (const Clock::time_point now = Clock::now(); due_ == Clock::time_point()) {
      due_ = now + kInterval;
    } else if (now >= due_) {
      check_();
      due_ = Clock::now() + kInterval;
    }
  }

  static inline thread_local Interruptible* current_ = nullptr;
  std::function<void()> check_;
  Interruptible* outer_;
  int64_t work_ = 0;
  Clock::time_point due_;
};

}  // namespace lotcast::parallel
