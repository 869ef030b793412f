// Memory that starts as garbage, and that faults on an access past its end or while it is hidden.
#pragma once

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "fibres.h"

namespace lotcast::standin {

class Pages {
 public:
  explicit Pages(size_t bytes) : span_((bytes + page_ - 1) / page_ * page_) {
    void* mapped = mmap(nullptr, span_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(mapped != MAP_FAILED, "there is no memory left");
    first_ = static_cast<std::byte*>(mapped) + page_;
    data_ = first_ + (span_ - bytes) / 16 * 16;
    show(true);
    std::memset(data_, 0xCD, bytes);
    ASAN_POISON_MEMORY_REGION(first_, span_);
    ASAN_UNPOISON_MEMORY_REGION(data_, bytes);
  }
  Pages(const Pages&) = delete;
  ~Pages() {
    ASAN_UNPOISON_MEMORY_REGION(first_, span_);
    munmap(first_ - page_, span_ + 2 * page_);
  }

  std::byte* data() const { return data_; }
  void show(bool shown) const {
    mprotect(first_, span_, shown ? PROT_READ | PROT_WRITE : PROT_NONE);
  }

 private:
  size_t page_ = sysconf(_SC_PAGESIZE);
  size_t span_;
  std::byte* first_;
  std::byte* data_;
};

}  // namespace lotcast::standin
