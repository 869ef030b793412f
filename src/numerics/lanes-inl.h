// The arithmetic that results depend on, written once for any number of lanes. Each step is one
// IEEE or integer operation, so a scalar, a SIMD vector and a GPU thread all get the same bits.
//
// A SIMD target's functions must be defined under that target's compiler attributes. So this text
// is included inside each namespace that defines LOTCAST_LANES, the types Floats, Words (32 bits)
// and Wides (64 bits), and a few operations on them. Included anywhere else, it is the scalar form.
#ifndef LOTCAST_LANES
#include "numerics/scalar.h"
#else

// Philox4x32-10 (Salmon et al., SC 2011). Each word is the low half of a wide lane; the high half
// is unspecified, which saves masking after each multiplication.
struct PhiloxWords {
  Wides w0, w1, w2, w3;
};

LOTCAST_LANES PhiloxWords philox(PhiloxWords x, uint64_t seed) {
  Wides key0 = wides(seed);
  Wides key1 = wides(seed >> 32);
  LOTCAST_UNROLL
  for (int round = 0; round < 10; ++round) {
    const Wides product0 = multiply_low_halves(x.w0, wides(0xD2511F53));
    const Wides product2 = multiply_low_halves(x.w2, wides(0xCD9E8D57));
    x = {xor3(high_half(product2), x.w1, key0), product2, xor3(high_half(product0), x.w3, key1),
         product0};
    key0 = key0 + wides(0x9E3779B9);
    key1 = key1 + wides(0xBB67AE85);
  }
  return x;
}

// The value of the IEEE half-precision number in each lane's low 16 bits.
LOTCAST_LANES Floats widen_half(Words half) {
  const Words magnitude = shift_left<13>(half & words(0x7FFF));
  const Floats normal = as_floats(magnitude + words(112U << 23));
  const Floats subnormal = as_floats(magnitude + words(113U << 23)) - floats(0x1p-14F);
  const Floats special = as_floats(magnitude | words(0xFFU << 23));
  const Floats value = choose(normal < floats(0x1p-14F), subnormal,
                              choose(normal < floats(0x1p16F), normal, special));
  return as_floats(as_words(value) | shift_left<16>(half & words(0x8000)));
}

// Adds a bias. -inf wins over +inf, so a ban holds and no edit makes a NaN.
LOTCAST_LANES Floats shifted(Floats logit, Floats amount) {
  const Floats sum = logit + amount;
  return choose(sum >= floats(-numerics::kInfinity), sum, floats(-numerics::kInfinity));
}

// `seen` is twice the token's count after the prompt, plus at most 1. It is 0 only for a token that
// is not in the history.
LOTCAST_LANES Floats penalised(Floats logit, const numerics::Penalties& penalties, Words seen) {
  const Floats zero = floats(0.0F);
  const Floats repetition = choose(to_floats(seen) > zero, floats(penalties.repetition), floats(1));
  const Floats count = to_floats(shift_right<1>(seen));
  // A GPU would take a slow path to divide the -inf of a masked token.
  const Floats dividend = choose(logit >= floats(numerics::kLowestFinite), logit, repetition);
  logit = choose(logit > zero, dividend / repetition, logit * repetition);
  logit = shifted(logit, floats(-penalties.frequency) * count);
  return logit - choose(count > zero, floats(penalties.presence), zero);
}

// A token's exponent, which is log2 of its weight.
LOTCAST_LANES Floats exponent(const numerics::Scale& scale, Floats logit) {
  if (scale.plain) {
    return (logit - floats(scale.max)) * floats(scale.slope);
  }
  const Floats gap = logit * floats(scale.prescale) - floats(scale.max * scale.prescale);
  return choose(logit == floats(scale.max), floats(0.0F), gap * floats(scale.slope));
}

// Adding one of these to a small float rounds it to an integer, or to a multiple of 2^-20, and
// leaves the result in the low bits.
inline constexpr float kRoundToInteger = 0x1.8p23F;
inline constexpr float kRoundToTwentyBits = 0x1.8p3F;

// 2^(x + kShift) for x + kShift in [-125, 127], within 2e-7 relative, and exact at whole x.
template <int kShift>
LOTCAST_LANES Floats power_of_two(Floats x) {
  const Floats magic = floats(kRoundToInteger + kShift);
  const Floats rounded = x + magic;
  const Floats f = x - (rounded - magic);
  Floats p = floats(0x1.5bba18p-10F) * f + floats(0x1.3cea88p-7F);
  p = p * f + floats(0x1.c6b752p-5F);
  p = p * f + floats(0x1.ebf9bcp-3F);
  p = p * f + floats(0x1.62e42ap-1F);
  p = p * f + floats(1.0F);
  return as_floats(as_words(p) + shift_left<23>(as_words(rounded)));
}

// A weight rounded to the nearest unit of mass, as high * 2^20 + low with a signed low. Each half
// still carries the bits of its rounding constant, which a sum can take off once at the end.
struct SplitMass {
  Words high, low;
};

// The argument is a weight that is already multiplied by 2^20.
LOTCAST_LANES SplitMass split_weight(Floats weight) {
  const Floats high = weight + floats(kRoundToInteger);
  const Floats low = (weight - (high - floats(kRoundToInteger))) + floats(kRoundToTwentyBits);
  return {as_words(high), as_words(low)};
}

LOTCAST_LANES SplitMass split_mass(Floats token_exponent) {
  return split_weight(
      power_of_two<20>(larger(token_exponent, floats(numerics::kMasslessExponent))));
}

// The mass of `count` tokens, at most 1,024, from the wrapped sums of their halves.
LOTCAST_LANES numerics::Mass join_mass(uint32_t high, uint32_t low, uint32_t count) {
  const uint32_t whole = high - count * numerics::bit_cast<uint32_t>(kRoundToInteger);
  const uint32_t part = low - count * numerics::bit_cast<uint32_t>(kRoundToTwentyBits);
  return (numerics::Mass{whole} << 20) + static_cast<numerics::Mass>(static_cast<int32_t>(part));
}

// The unrounded weight at an exponent.
LOTCAST_LANES Floats weight_of(Floats x) {
  const Floats least = floats(-125.0F);
  return choose(x < least, floats(0.0F), power_of_two<0>(larger(x, least)));
}

// The probability of a token at exponent x. `share` is the heaviest token's probability.
LOTCAST_LANES Floats probability(Floats x, float share) {
  return weight_of(x) * floats(share);
}

// A lower bound on log2(x) for x >= 0, within 0.09. Read as an integer, a float's bits interpolate
// log2 linearly between powers of two.
LOTCAST_LANES Floats log2_from_below(Floats x) {
  return to_floats(as_words(x)) * floats(0x1p-23F) - floats(127.0F);
}

// A lower bound on a block's smallest variate, from its lead word (see numerics/noise.h). It holds
// because -ln(1 - u) >= u.
LOTCAST_LANES Floats least_variate(Words lead) {
  return to_floats(shift_right<6>(lead)) * floats(0x1p-32F);
}

// An upper bound on a token's level, log2(weight / variate), that needs no logarithm.
// `extra` is the token's own word, or 0 for the token that has the block's smallest variate.
LOTCAST_LANES Floats level_bound(Floats token_exponent, Floats least, Words extra) {
  return token_exponent -
         log2_from_below(least + to_floats(shift_right<1>(extra)) * floats(0x1p-31F));
}

#endif
