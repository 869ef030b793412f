// Gives up and takes back the GIL, also in a daemon thread that outlives the interpreter.
#pragma once

#include <unistd.h>

#include "module.h"
#include "parallel/interrupt.h"

namespace lotcast::python {

// This thread's state, while a call has given up the GIL.
inline thread_local PyThreadState* unlocked_thread = nullptr;

// Before 3.14, Python ends a thread that asks for the GIL during shutdown by unwinding its stack,
// which aborts in a destructor. The unwinding stops here instead, and the thread waits for the
// exit, as it does in later versions.
[[gnu::noinline]] inline void take_gil() {
  struct Trap {
    bool armed = true;
    ~Trap() {
      while (armed) {
        pause();
      }
    }
  } trap;
  PyEval_RestoreThread(std::exchange(unlocked_thread, nullptr));
  trap.armed = false;
}

// Gives up the GIL for its lifetime.
struct Unlocked {
  Unlocked() { unlocked_thread = PyEval_SaveThread(); }
  ~Unlocked() { take_gil(); }
  Unlocked(const Unlocked&) = delete;
};

// Holds the GIL for a callback from the library, whether or not its call has given up the GIL.
class Locked {
 public:
  Locked() {
    if (was_unlocked_) {
      take_gil();
    }
  }
  ~Locked() {
    if (was_unlocked_) {
      unlocked_thread = PyEval_SaveThread();
    }
  }
  Locked(const Locked&) = delete;

 private:
  bool was_unlocked_ = unlocked_thread != nullptr;
};

template <class Run>
auto unlocked(const Run& run) {
  const Unlocked released;
  return run();
}

// Like `unlocked`, for a long call. A signal handler that raises, as Ctrl-C's does, ends it.
template <class Run>
auto interruptibly(const Run& run) {
  const parallel::Interruptible signals([] {
    const Locked locked;
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
  });
  return unlocked(run);
}

}  // namespace lotcast::python
