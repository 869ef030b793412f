// The natural logarithm as a fixed sequence of IEEE operations, so that it has the same bits on
// every machine. libm's does not.
#pragma once

#include "numerics/floats.h"

namespace lotcast::numerics {

// For positive normal x. Relative error is below 1e-15, also next to x = 1.
LOTCAST_HD double ln(double x) {
  // Write x = m * 2^e with m in [sqrt(1/2), sqrt(2)); then ln m = 2 atanh((m - 1) / (m + 1)).
  constexpr int64_t kRootHalf = 0x3fe6a09e667f3bcd;
  const auto bits = bit_cast<int64_t>(x);
  const int64_t e = (bits - kRootHalf) >> 52;
  const auto m = bit_cast<double>(bits - e * (int64_t{1} << 52));
  const double s = (m - 1.0) / (m + 1.0);
  const double s2 = s * s;
  const double s4 = s2 * s2;
  // Two interleaved halves of the series, to shorten the chain of dependent operations.
  const double even = (((2.0 / 19 * s4 + 2.0 / 15) * s4 + 2.0 / 11) * s4 + 2.0 / 7) * s4 + 2.0 / 3;
  const double odd = (((2.0 / 21 * s4 + 2.0 / 17) * s4 + 2.0 / 13) * s4 + 2.0 / 9) * s4 + 2.0 / 5;
  return static_cast<double>(e) * kLn2 + s * (2.0 + (even * s2 + odd * s4));
}

}  // namespace lotcast::numerics
