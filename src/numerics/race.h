// The Gumbel-max draw, or race. A token with logit z and Exp(1) variate E scores z - T ln E, and
// the highest kept score wins. A maximum is the same in any order, so threads, blocks and ranks
// merge freely.
#pragma once

#include "numerics/noise.h"
#include "numerics/rank.h"

namespace lotcast::numerics {

// A token with its exact score.
struct Runner {
  Key key;
  double score;
  double variate;
  // A token whose level_bound is below this cannot beat this one.
  float level;
};

// A runner's level is lowered by this much, so that rounding never rules out a winner. Levels only
// matter within 64 of 0, where rounding moves a level or a bound by less than 1e-4.
inline constexpr float kLevelPadding = 0x1p-9F;

LOTCAST_HD Runner enter(Key key, const Scale& scale, const TokenBits& bits) {
  const float logit = logit_of(key);
  const double e = variate(bits, id_of(key));
  const double ln_e = ln(e);
  return {key, logit - scale.temperature * ln_e, e,
          exponent(scale, logit) - static_cast<float>(ln_e * kLog2E) - kLevelPadding};
}

LOTCAST_HD Runner enter(Key key, const Scale& scale, const Noise& noise) {
  return enter(key, scale, token_bits(noise, id_of(key)));
}

// Scores tie at +inf, and where the temperature is too small to register beside the logit. The
// smaller variate then wins, which keeps the draw uniform among the tied tokens.
LOTCAST_HD bool beats(const Runner& a, const Runner& b) {
  if (a.score != b.score) {
    return a.score > b.score;
  }
  return a.variate != b.variate ? a.variate < b.variate : id_of(a.key) < id_of(b.key);
}

LOTCAST_HD void challenge(Runner& leader, const Runner& rival) {
  if (beats(rival, leader)) {
    leader = rival;
  }
}

}  // namespace lotcast::numerics
