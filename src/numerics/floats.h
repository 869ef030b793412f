// Constants and small functions for floats, usable on the host and on a GPU.
#pragma once

#include <cstring>

#include "parallel/portable.h"

namespace lotcast::numerics {

inline constexpr float kInfinity = __builtin_huge_valf();
inline constexpr float kNotANumber = __builtin_nanf("");
inline constexpr float kLowestFinite = -0x1.fffffep127F;
inline constexpr double kLog2E = 0x1.71547652b82fep0;
inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;

template <class To, class From>
LOTCAST_HD To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
LOTCAST_HD T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
LOTCAST_HD T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class Real>
LOTCAST_HD bool is_finite(Real value) {
  return value > -kInfinity && value < kInfinity;
}

}  // namespace lotcast::numerics
