// numerics/lanes-inl.h with a single lane, for plain host code and for each thread of a GPU.
#pragma once

#include "numerics/floats.h"
#include "numerics/penalty.h"
#include "numerics/scale.h"

// Clang unrolls these loops unasked, and warns where it is asked to and cannot. With ASan, unrolled
// code takes many minutes to compile.
#if defined(__CUDA_ARCH__)
#define LOTCAST_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__) || defined(__clang__) || defined(__SANITIZE_ADDRESS__)
#define LOTCAST_UNROLL
#else
#define LOTCAST_UNROLL _Pragma("GCC unroll 16")
#endif

namespace lotcast::numerics {

using Floats = float;
using Words = uint32_t;
using Wides = uint64_t;

// clang-format off
LOTCAST_HD Floats floats(float value) { return value; }
LOTCAST_HD Words words(uint32_t value) { return value; }
LOTCAST_HD Wides wides(uint64_t value) { return value; }
LOTCAST_HD Floats as_floats(Words x) { return bit_cast<float>(x); }
LOTCAST_HD Words as_words(Floats x) { return bit_cast<uint32_t>(x); }
LOTCAST_HD Floats to_floats(Words x) { return static_cast<float>(static_cast<int32_t>(x)); }
LOTCAST_HD Floats choose(bool mask, Floats yes, Floats no) { return mask ? yes : no; }
template <int kBits> LOTCAST_HD Words shift_left(Words x) { return x << kBits; }
template <int kBits> LOTCAST_HD Words shift_right(Words x) { return x >> kBits; }
LOTCAST_HD Wides high_half(Wides x) { return x >> 32; }
LOTCAST_HD Wides xor3(Wides a, Wides b, Wides c) { return a ^ b ^ c; }
// clang-format on
LOTCAST_HD Wides multiply_low_halves(Wides a, Wides b) {
  return Wides{static_cast<uint32_t>(a)} * static_cast<uint32_t>(b);
}

#define LOTCAST_LANES LOTCAST_HD
#include "numerics/lanes-inl.h"
#undef LOTCAST_LANES

LOTCAST_HD Mass mass_of(const Scale& scale, float logit) {
  const SplitMass split = split_mass(exponent(scale, logit));
  return join_mass(split.high, split.low, 1);
}

LOTCAST_HD float widen_bfloat(uint16_t bits) {
  return as_floats(uint32_t{bits} << 16);
}

}  // namespace lotcast::numerics
