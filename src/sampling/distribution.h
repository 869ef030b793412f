// The normalised distribution behind logprobs and probabilities.
#pragma once

#include "sampling/sieve.h"

namespace lotcast::select {

LOTCAST_SHARED double total_of(Mass mass) {
  return static_cast<double>(mass) / rules::kUnitMass;
}

// The heaviest token's probability.
LOTCAST_SHARED float share_of(double total) {
  return static_cast<float>(1.0 / total);
}

struct Distribution {
  Scale scale;
  Key floor;
  double total;  // With the heaviest token's weight as 1.
  double log_total;

  // From the logit, not from the rounded weight, so that rare tokens keep their precision.
  LOTCAST_SHARED float logprob(Key token) const {
    if (token < floor) {
      return -rules::kInfinity;
    }
    return static_cast<float>(rules::log_weight(scale, rules::logit_of(token)) - log_total);
  }

  LOTCAST_SHARED float share() const { return share_of(total); }

  LOTCAST_SHARED float probability(float logit, int32_t id, float heaviest) const {
    return rules::key_of(logit, id) < floor
               ? 0.0F
               : rules::probability(rules::exponent(scale, logit), heaviest);
  }
};

LOTCAST_SHARED Scale scale_for(LogprobsMode mode, const Plan& plan, float max) {
  return mode == LogprobsMode::raw ? rules::make_scale(max, 1.0F) : plan.draw_scale(max);
}

// In raw mode `row` must be the unedited one. In processed mode `sieve` must be settled.
template <class Row>
LOTCAST_SHARED Distribution distribution(Row& row, LogprobsMode mode, const Plan& plan,
                                         const Sieve& sieve) {
  const Scale scale = scale_for(mode, plan, rules::logit_of(row.best()));
  const bool processed = mode == LogprobsMode::processed;
  const Key floor = processed ? sieve.floor : rules::kEveryToken;
  const Mass mass = processed && sieve.known_mass != 0 ? sieve.known_mass : row.mass(scale, floor);
  const double total = total_of(mass);
  return {scale, floor, total, rules::ln(total)};
}

}  // namespace lotcast::select
