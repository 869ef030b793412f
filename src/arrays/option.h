// What a row of the option table is made of. sampling/options.h has the table.
#pragma once

#include "parallel/portable.h"

namespace lotcast::arrays {

struct Option {
  const char* name;
  uint32_t flags = 0;
  const char* help = "";
};

// These kinds are a PerRow: one number, or one for each row. `off` is the value that does nothing,
// and `range` says in words what [least, most] says.
template <class Number>
struct Range {
  Number off, least, most;
  const char* range;

  LOTCAST_HD bool admits(Number value) const { return value >= least && value <= most; }
};
using Reals = Range<float>;
using Integers = Range<int64_t>;

// Yes or no: a bool, or an integer that is 0 or 1.
struct Flags : Integers {
  LOTCAST_HD constexpr explicit Flags(bool off) : Integers{off ? 1 : 0, 0, 1, "0 or 1"} {}
};

// The kind of a seed or of entropy: any 64 bits, signed or not.
struct Bits {
  bool per_row;  // Whether each row may have its own value.
};

}  // namespace lotcast::arrays
