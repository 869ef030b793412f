// The thread pool behind parallel_for. Each calling thread has its own crew of workers. The caller
// starts on its loop at once, and could finish it alone: a worker joins only if it is running while
// work is left, so nobody waits for a worker to wake.
#include "parallel/threads.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "parallel/cores.h"
#include "parallel/float_mode.h"
#include "parallel/fork.h"
#include "parallel/interrupt.h"

namespace lotcast::parallel {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;

// One thread's state in a crew, on a cache line of its own.
struct alignas(64) Seat {
  std::atomic<int64_t> next = 0;  // The next unclaimed index in this seat's share of the loop.
  std::atomic<int> asleep = 0;

  void wake() {
    if (asleep != 0 && asleep.exchange(0) != 0) {
      asleep.notify_one();
    }
  }
};

struct Loop {
  int threads;
  int64_t count;
  LoopBody body;
  const void* closure;
  std::atomic<bool> failed = false;
  std::exception_ptr error{};

  int64_t share_begin(int thread) const { return count * thread / threads; }

  template <class Work>
  void attempt(const Work& work) {
    try {
      work();
    } catch (...) {
      if (!failed.exchange(true)) {
        error = std::current_exception();
      }
    }
  }
};

// The state that a caller, in seat 0, shares with its workers. The last of them to exit frees it.
class Crew {
 public:
  explicit Crew(int size) : seats_(size) {}

  int size() const { return static_cast<int>(seats_.size()); }

  void open(Loop& loop) {
    for (int thread = 0; thread < loop.threads; ++thread) {
      seats_[thread].next.store(loop.share_begin(thread), std::memory_order_relaxed);
    }
    loop_ = &loop;
    callers_core_.store(current_core(), std::memory_order_relaxed);
    wanted_.store(loop.threads, std::memory_order_relaxed);
    inside_.fetch_sub(kClosed);
    ++opened_;
    seats_[1].wake();
  }

  // Each thread starts on its own share, which keeps a short loop's data in one core's cache from
  // call to call, and then takes from the others'. Returns how many indices this thread ran.
  int64_t work(Loop& loop, int thread) {
    const int64_t piece = std::max<int64_t>(1, loop.count / (int64_t{loop.threads} * 16));
    int64_t done = 0;
    loop.attempt([&] {
      for (int turn = 0; turn < loop.threads; ++turn) {
        const int owner = (thread + turn) % loop.threads;
        const int64_t end = loop.share_begin(owner + 1);
        std::atomic<int64_t>& next = seats_[owner].next;
        while (next.load(std::memory_order_relaxed) < end && !loop.failed) {
          const int64_t begin = next.fetch_add(piece, std::memory_order_relaxed);
          for (int64_t index = begin; index < std::min(begin + piece, end); ++index, ++done) {
            loop.body(loop.closure, thread, index);
          }
        }
      }
    });
    return done;
  }

  // Waits for the workers that have joined. A long wait sleeps, to free this core for a worker that
  // was preempted.
  void close(Loop& loop, Clock::time_point since) {
    inside_.fetch_add(kClosed);
    while (inside_ != kClosed) {
      if (const Duration waited = Clock::now() - since; waited > kPatience) {
        std::this_thread::sleep_for(std::min<Duration>(waited / 8, 1ms));
        loop.attempt([] { Interruptible::checkpoint(Interruptible::kWorkPerLook); });
      }
    }
  }

  void dismiss() {
    dismissed_ = true;
    ++opened_;
    std::ranges::for_each(seats_, &Seat::wake);
  }

  void serve(int thread) {
    use_cores(cores_);
    const IeeeMode mode;
    for (uint64_t seen = 0; !dismissed_; await_news(thread, seen)) {
      seen = opened_;
      const int wanted = wanted_.load(std::memory_order_relaxed);
      // Workers wake each other, so that the caller pays for one system call at most.
      for (int child = 2 * thread; child < std::min(2 * thread + 2, wanted); ++child) {
        seats_[child].wake();
      }
      // On the caller's core, a worker could only take the caller's time.
      const int core = callers_core_.load(std::memory_order_relaxed);
      if (thread < wanted && (core < 0 || core != current_core() || leave_core(core))) {
        help(thread);
      }
    }
  }

 private:
  static constexpr int kClosed = 1 << 30;

  void help(int thread) {
    if (inside_++ < kClosed && thread < loop_->threads) {
      Loop& loop = *loop_;
      const Interruptible follows([&loop] {
        if (loop.failed) {
          throw std::exception();  // The first error is the one that the caller gets.
        }
      });
      work(loop, thread);
    }
    --inside_;
  }

  // Spins and then sleeps until a loop later than `seen` opens, or the crew is dismissed.
  void await_news(int thread, uint64_t seen) {
    const bool wanted = thread < wanted_.load(std::memory_order_relaxed);
    const Clock::time_point bedtime = Clock::now() + (wanted ? kPatience : 0us);
    // Yielding gives a busy core away between loops, when nobody is waiting for this thread.
    while (opened_ == seen && Clock::now() < bedtime) {
      std::this_thread::yield();
    }
    if (opened_ == seen) {
      std::atomic<int>& asleep = seats_[thread].asleep;
      asleep = 1;
      if (opened_ == seen && !dismissed_) {
        asleep.wait(1);
      }
      asleep = 0;
    }
  }

  std::vector<Seat> seats_;
  std::vector<int> cores_ = bound_cores();
  Loop* loop_ = nullptr;
  std::atomic<int> inside_ = kClosed;  // The workers in the loop, plus kClosed between loops.
  std::atomic<uint64_t> opened_ = 0;
  std::atomic<int> wanted_ = 0;
  std::atomic<int> callers_core_ = -1;
  std::atomic<bool> dismissed_ = false;
};

// Tracks whether sharing loops saves time. It loses time when a worker wakes too late to help, or
// is preempted while it holds work. Once the losses pass the gains, the caller works alone for 32
// times as long as it lost. That factor doubles each time, until sharing pays again.
class Ledger {
 public:
  bool shares() const { return alone_ <= 0us; }

  void shared(Duration saved) {
    balance_ += saved;
    if (balance_ > kMostCredit) {
      balance_ = kMostCredit;
      factor_ = kLeastFactor;
    } else if (balance_ < -kMostDebt) {
      alone_ = std::min<Duration>(-std::exchange(balance_, 0us) * factor_, kLongestAlone);
      factor_ = std::min(2 * factor_, 4096);
    }
  }
  void worked_alone(Duration time) { alone_ -= time; }

 private:
  static constexpr Duration kMostCredit = 4ms;  // Enough to ride out one lost time slice.
  static constexpr Duration kMostDebt = 100us;  // Enough for a few loops while a worker wakes.
  static constexpr Duration kLongestAlone = 250ms;
  static constexpr int kLeastFactor = 32;

  Duration balance_{};
  Duration alone_{};
  int factor_ = kLeastFactor;
};

// A calling thread's crew and ledger. Workers do not survive a fork, so a child hires a new crew.
class Caller {
 public:
  ~Caller() { dismiss(); }

  void run(Loop& loop) {
    if (running_) {  // A signal handler has called the library from inside a loop.
      run_alone(loop);
    } else if (ledger_.shares()) {
      share(loop);
    } else {
      const Clock::time_point start = Clock::now();
      run_alone(loop);
      ledger_.worked_alone(Clock::now() - start);
    }
  }

 private:
  static void run_alone(const Loop& loop) {
    for (int64_t index = 0; index < loop.count; ++index) {
      loop.body(loop.closure, 0, index);
    }
  }

  void share(Loop& loop) {
    hire(loop.threads);
    running_ = true;
    const Clock::time_point start = Clock::now();
    crew_->open(loop);
    const Clock::time_point opened = Clock::now();
    const int64_t mine = crew_->work(loop, 0);
    const Clock::time_point worked = Clock::now();
    crew_->close(loop, worked);
    running_ = false;
    if (loop.failed) {
      std::rethrow_exception(loop.error);
    }
    const Duration taken = Clock::now() - start;
    const Duration alone = mine > 0 ? (worked - opened) * loop.count / mine : taken / 2;
    // If no worker helped, an extra eighth is charged: a worker that only queued for a core still
    // counts against the process with the OS scheduler.
    ledger_.shared(alone - taken - (mine == loop.count ? taken / 8 : 0us));
  }

  void hire(int threads) {
    if (crew_ && crew_->size() >= threads && depth_ == fork_depth()) {
      return;
    }
    dismiss();
    crew_ = std::make_shared<Crew>(threads);
    depth_ = fork_depth();
    try {
      for (int thread = 1; thread < threads; ++thread) {
        std::thread([crew = crew_, thread] { crew->serve(thread); }).detach();
      }
    } catch (const std::system_error&) {
      // A seat with no thread is a worker that never joins.
    }
  }

  void dismiss() {
    if (crew_ && depth_ == fork_depth()) {
      crew_->dismiss();
    }
  }

  std::shared_ptr<Crew> crew_;
  uint32_t depth_ = 0;
  Ledger ledger_;
  bool running_ = false;
};

}  // namespace

void run_in_parallel(int threads, int64_t count, LoopBody body, const void* closure) {
  thread_local Caller caller;
  Loop loop = {threads, count, body, closure};
  caller.run(loop);
}

}  // namespace lotcast::parallel
