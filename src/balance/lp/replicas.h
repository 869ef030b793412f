// The rules of dispatch_probability.
#pragma once

#include "arrays/matrix.h"
#include "numerics/noise.h"

namespace lotcast::balance {

struct Replicas {
  arrays::Matrix probabilities;
  arrays::Matrix slots;

  struct Total {
    float sum = 0;
    int64_t count = 0;  // Of the replicas that can be drawn.
    bool valid = true;
  };

  // Calls visit(index, slot, the running sum before it) for each replica that can be drawn. If
  // none has any probability, they share it evenly. A draw is the last one whose sum is at most
  // the uniform times the total.
  template <class Visit>
  LOTCAST_HD Total each(int64_t expert, const Visit& visit) const {
    Total total;
    for (int evenly = 0; evenly < 2 && total.count == 0 && total.valid; ++evenly) {
      for (int64_t copy = 0; copy < slots.columns && total.valid; ++copy) {
        const int64_t slot = slots.integer(expert, copy);
        if (slot < 0) {
          continue;
        }
        const auto share = static_cast<float>(evenly != 0 ? 1 : probabilities.real(expert, copy));
        total.valid = share >= 0 && total.sum + share < numerics::kInfinity;
        if (share > 0) {
          visit(total.count++, static_cast<int32_t>(slot), total.sum);
        }
        total.sum = total.valid ? total.sum + share : share;
      }
    }
    return total;
  }
};

// Id i takes word i % 4 of these.
LOTCAST_HD numerics::PhiloxWords replica_words(const numerics::Noise& noise, int64_t i) {
  return numerics::random_words(noise, numerics::kReplicaDraw + static_cast<uint32_t>(i / 4));
}

LOTCAST_HD float replica_uniform(uint64_t word) {
  return static_cast<float>(static_cast<uint32_t>(word) >> 8) * 0x1p-24F;
}

}  // namespace lotcast::balance
