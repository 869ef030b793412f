// The options that are one number per row, listed so that a warp can load them all at once.
#pragma once

#include "sampling/request.h"

namespace lotcast::cuda {

// Where to find one option's values, and their range. A real's range is in the bits of floats.
struct Number {
  const char* data;  // Null if the host had the value, which is then one for all rows.
  int64_t step;      // The bytes from one row's value to the next, or else that one value.
  int64_t least, most;
  DType dtype;
  uint8_t bytes;  // How many to load.
  bool present;
  bool is_real;
  bool converts;  // The value is neither a float32 nor an integer that can be used as it is.
};

// Calls visit(index, field, kind) for each option in the table that is a PerRow.
template <class Options, class Visit>
LOTCAST_HD_CONSTEXPR void each_number(const Options& options, const Visit& visit) {
  int index = 0;
  sampling::each_option(options, [&](const arrays::Option&, const auto& field, const auto& kind) {
    if constexpr (std::is_same_v<decltype(field), const PerRow&>) {
      visit(index++, field, kind);
    }
  });
}

// There is room for more options than the table has. The entries that are left over are zeros.
inline constexpr int kNumbers = 24;
using NumberTable = std::array<Number, kNumbers>;

// The request's arrays must be on the GPU. No row may ask for more than `top_width` top tokens.
NumberTable list_numbers(const sampling::Request& request, int64_t top_width);

}  // namespace lotcast::cuda
