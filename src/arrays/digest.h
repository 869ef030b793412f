// A hash of arguments, which ranks compare to find out whether they were asked the same thing. It
// guards against mistakes, not against attack.
#pragma once

#include <type_traits>

#include "arrays/fail.h"
#include "numerics/floats.h"
#include "parallel/team.h"

namespace lotcast::arrays {

class Digest {
 public:
  template <class... Numbers>
  LOTCAST_HD Digest& add(Numbers... numbers) {
    ((value_ = mix(value_ ^ bits(numbers))), ...);
    return *this;
  }

  // Adds entry(i) for each i below `size`. Each is mixed with its index and then summed, so a team
  // can share the work.
  template <class Team = parallel::Solo, class Entry>
  LOTCAST_HD Digest& add_each(int64_t size, const Entry& entry) {
    uint64_t sum = 0;
    parallel::share_out<Team>(size, [&](int64_t i) { sum += mix(mix(i + 1) ^ bits(entry(i))); });
    return add(size, size > 0 ? Team::sum(sum) : 0);
  }

  // Never 0, which is what a rank sends when it refuses a call.
  LOTCAST_HD uint64_t value() const { return value_ | 1; }

 private:
  template <class Number>
  LOTCAST_HD static uint64_t bits(Number number) {
    if constexpr (std::is_floating_point_v<Number>) {
      return numerics::bit_cast<uint64_t>(double{number} + 0.0);
    } else {
      return static_cast<uint64_t>(number);
    }
  }
  LOTCAST_HD static uint64_t mix(uint64_t word) {
    word *= 0x9E3779B97F4A7C15;
    return word ^ word >> 29;
  }

  uint64_t value_ = 1;
};

inline void require_not_refused(const char* operation, int rank, uint64_t digest) {
  if (digest == 0) {
    fail(operation, "rank ", rank, " was given a bad argument; its own error names it");
  }
}

}  // namespace lotcast::arrays
