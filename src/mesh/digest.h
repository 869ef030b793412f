// A hash of what ranks must agree on. It guards against mistakes, not against attack.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "rules/portable.h"

namespace lotcast::mesh {

class Digest {
 public:
  template <class... Numbers>
  Digest& add(Numbers... numbers) {
    (mix(bits(numbers)), ...);
    return *this;
  }
  Digest& add_bytes(const void* data, size_t size) {
    return add(std::hash<std::string_view>()({static_cast<const char*>(data), size}));
  }
  uint64_t value() const { return value_; }

 private:
  template <class Number>
  static uint64_t bits(Number number) {
    if constexpr (std::is_floating_point_v<Number>) {
      return rules::bit_cast<uint64_t>(double{number} + 0.0);
    } else {
      return static_cast<uint64_t>(number);
    }
  }
  void mix(uint64_t word) {
    value_ = (value_ ^ word) * 0x9E3779B97F4A7C15;
    value_ ^= value_ >> 29;
  }

  uint64_t value_ = 1;
};

}  // namespace lotcast::mesh
