// Puts a thread's floating-point unit in IEEE mode, whatever mode the application set.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lotcast::parallel {

// While one is in scope, the thread rounds to nearest, keeps subnormals and does not trap.
class IeeeMode {
 public:
  IeeeMode() : saved_(read()) {
    if (differs()) {
      write(kIeee);
    }
  }
  ~IeeeMode() {
    if (differs()) {
      write(saved_);
    }
  }
  IeeeMode(const IeeeMode&) = delete;
  IeeeMode& operator=(const IeeeMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kIeee = 0x1F80;
  static constexpr uint64_t kStickyFlags = 0x3F;
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kIeee = 0;
  static constexpr uint64_t kStickyFlags = 0;
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "lotcast supports x86-64 and AArch64"
#endif

  bool differs() const { return (saved_ & ~kStickyFlags) != kIeee; }

  uint64_t saved_;
};

}  // namespace lotcast::parallel
