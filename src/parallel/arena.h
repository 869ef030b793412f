// Cuts one piece of memory into arrays.
#pragma once

#include <cstddef>

#include "parallel/portable.h"

namespace lotcast::parallel {

// With null memory it only counts the bytes, so one function can both size and lay out arrays.
class Arena {
 public:
  LOTCAST_HD explicit Arena(std::byte* memory = nullptr, size_t alignment = 16)
      : memory_(memory), alignment_(alignment) {}

  template <class T>
  LOTCAST_HD void take(T*& array, int64_t count) {
    array = memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + bytes_);
    bytes_ += (static_cast<size_t>(count) * sizeof(T) + alignment_ - 1) & ~(alignment_ - 1);
  }

  template <class... T>
  LOTCAST_HD void take_each(int64_t count, T*&... arrays) {
    (take(arrays, count), ...);
  }

  LOTCAST_HD size_t bytes() const { return bytes_; }

 private:
  std::byte* memory_;
  size_t alignment_;
  size_t bytes_ = 0;
};

}  // namespace lotcast::parallel
