// The normalised distribution behind logprobs and probabilities.
#pragma once

#include "sampling/sieve.h"

namespace lotcast::sampling {

LOTCAST_HD double weight_in(Mass mass) {
  return static_cast<double>(mass) / numerics::kUnitMass;
}

// The heaviest token's probability.
LOTCAST_HD float share_of(double total) {
  return static_cast<float>(1.0 / total);
}

struct Distribution {
  Scale scale;
  Key floor;
  double total;  // The sum of the kept weights, where the heaviest token weighs 1.
  double log_total;

  // It uses the logit, not the rounded weight, so that rare tokens keep their precision.
  LOTCAST_HD float logprob(Key token) const {
    if (token < floor) {
      return -numerics::kInfinity;
    }
    return static_cast<float>(numerics::log_weight(scale, numerics::logit_of(token)) - log_total);
  }

  LOTCAST_HD float share() const { return share_of(total); }

  LOTCAST_HD float probability(float logit, int32_t id, float heaviest) const {
    return numerics::key_of(logit, id) < floor
               ? 0.0F
               : numerics::probability(numerics::exponent(scale, logit), heaviest);
  }
};

LOTCAST_HD Scale scale_for(LogprobsMode mode, const Filters& filters, float max) {
  return mode == LogprobsMode::raw ? numerics::make_scale(max, 1.0F) : filters.draw_scale(max);
}

// In raw mode `row` must be the unedited one. In processed mode `sieve` must be settled.
template <DrawableRow Row>
LOTCAST_HD Distribution distribution(Row& row, LogprobsMode mode, const Filters& filters,
                                     const Sieve& sieve) {
  const Scale scale = scale_for(mode, filters, row.max());
  const bool processed = mode == LogprobsMode::processed;
  assert(!processed || !sieve.open());
  const Key floor = processed ? sieve.floor : numerics::kEveryToken;
  const Mass mass = processed && sieve.known_mass != 0 ? sieve.known_mass : row.mass(scale, floor);
  const double total = weight_in(mass);
  return {scale, floor, total, numerics::ln(total)};
}

}  // namespace lotcast::sampling
