// The options that are one number per row, listed so that a warp can load them all at once.
#pragma once

#include "sampling/request.h"

namespace lotcast::cuda {

// Where to find one option's values, and their range. A real's range is in the bits of floats.
struct Number {
  const char* data;  // Null if the value is one for all rows, and came from the host.
  int64_t step;      // The bytes from one row's value to the next, or else that one value's bits.
  int64_t least, most;
  DType dtype;
  enum Kind : uint8_t { absent, real, integer, bits } kind;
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

inline constexpr int kNumbers = 13;
using NumberTable = std::array<Number, kNumbers>;

// The request's arrays must be on the GPU. No row may ask for more than `top_width` top tokens.
NumberTable list_numbers(const sampling::Request& request, int64_t top_width);

}  // namespace lotcast::cuda
