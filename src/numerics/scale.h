// How a row's logits become weights: exp((z - max) / T), for any max and any positive T.
#pragma once

#include "numerics/floats.h"

namespace lotcast::numerics {

// Mass is counted in units of 2^-40 of the heaviest token. Integer sums are the same in any
// order, so shards and threads need no agreed reduction tree. 2^22 tokens reach at most 2^62.
using Mass = uint64_t;
inline constexpr double kUnitMass = 0x1p40;
// A weight of 2^-42 or less rounds to no mass.
inline constexpr float kMasslessExponent = -42.0F;

struct Scale {
  float max;
  float temperature;
  // A token's base-2 exponent is (z * prescale - max * prescale) * slope. The prescale, a power
  // of two, keeps both factors in range at extreme temperatures.
  float prescale;
  float slope;
  bool plain;  // The prescale is 1 and the maximum is finite.
};

LOTCAST_HD Scale make_scale(float max, float temperature) {
  float prescale = 1.0F;
  if (temperature > 0x1p100F) {
    prescale = 0x1p-30F;
  } else if (temperature < 0x1p-100F && max > -1.0F && max < 1.0F) {
    prescale = 0x1p60F;
  }
  // The slope reaches its cap only where any logit below the maximum has no weight either way.
  const double slope = smaller(kLog2E / (double{temperature} * prescale), 0x1p101);
  return {max, temperature, prescale, static_cast<float>(slope),
          prescale == 1.0F && max < kInfinity};
}

// (z - max) / T in float64. Tokens at +inf get 0, and so share the mass.
LOTCAST_HD double log_weight(const Scale& scale, float logit) {
  return logit == scale.max ? 0.0 : (double{logit} - scale.max) / scale.temperature;
}

}  // namespace lotcast::numerics
