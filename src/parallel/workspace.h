// Working memory that is kept from call to call: the library's own, or a caller's buffer.
#pragma once

#include <memory>
#include <span>

#include "arrays/fail.h"

namespace lotcast::parallel {

class Workspace {
 public:
  static constexpr size_t kAlignment = 64;

  Workspace() = default;
  explicit Workspace(std::span<std::byte> borrowed) : borrowed_(borrowed) {}

  // Aligned memory, whose contents do not last from one reservation to the next.
  std::byte* reserve(const char* operation, size_t bytes) {
    const size_t padded = bytes + kAlignment;
    if (borrowed() && padded > borrowed_.size()) {
      fail(operation, "this call needs a buffer of ", padded, " bytes, but the Sampler's has ",
           borrowed_.size());
    }
    if (!borrowed() && padded > size_) {
      release();
      owned_.reset(new std::byte[padded]);
      size_ = padded;
    }
    void* memory = borrowed() ? borrowed_.data() : owned_.get();
    size_t space = padded;
    return static_cast<std::byte*>(std::align(kAlignment, bytes, memory, space));
  }

  void release() {
    owned_.reset();
    size_ = 0;
  }

  size_t owned_bytes() const { return size_; }

 private:
  bool borrowed() const { return borrowed_.data() != nullptr; }

  std::span<std::byte> borrowed_;
  std::unique_ptr<std::byte[]> owned_;
  size_t size_ = 0;
};

}  // namespace lotcast::parallel
