// A row's penalties. numerics/lanes-inl.h applies them.
#pragma once

#include "numerics/floats.h"

namespace lotcast::numerics {

struct Penalties {
  float repetition = 1.0F;
  float frequency = 0.0F;
  float presence = 0.0F;
};

LOTCAST_HD bool any(const Penalties& penalties) {
  return penalties.repetition != 1.0F || penalties.frequency != 0.0F || penalties.presence != 0.0F;
}

}  // namespace lotcast::numerics
