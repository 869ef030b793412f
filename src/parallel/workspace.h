// Working memory that is kept from call to call.
#pragma once

#include <cstdint>
#include <memory>

namespace lotcast::parallel {

class Workspace {
 public:
  static constexpr size_t kAlignment = 64;

  // The first aligned address in some memory that has kAlignment bytes to spare.
  static std::byte* aligned(std::byte* memory) {
    return memory + -reinterpret_cast<uintptr_t>(memory) % kAlignment;
  }

  // Aligned memory, whose contents do not last from one reservation to the next.
  std::byte* reserve(size_t bytes) {
    if (bytes + kAlignment > size_) {
      *this = {};
      memory_.reset(new std::byte[bytes + kAlignment]);
      size_ = bytes + kAlignment;
    }
    return aligned(memory_.get());
  }

  size_t held_bytes() const { return size_; }

 private:
  std::unique_ptr<std::byte[]> memory_;
  size_t size_ = 0;
};

}  // namespace lotcast::parallel
