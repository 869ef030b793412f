// How dispatch_probability draws one of an expert's replicas, the same on every back end.
#pragma once

#include "arrays/matrix.h"
#include "numerics/noise.h"

namespace lotcast::balance {

// Both tables are `[experts, max_copies]`. A negative slot is padding.
struct Replicas {
  arrays::Matrix probabilities;
  arrays::Matrix slots;

  struct Total {
    float sum = 0;
    int64_t count = 0;  // Of the replicas that can be drawn.
    bool valid = true;
  };

  // Calls visit(index, slot, the running sum before it) for each replica that can be drawn. If none
  // has any probability, all are equally likely. The replica drawn is the last whose running sum is
  // at most a uniform number times the total. If a probability is negative or NaN, or the sum is
  // infinite, the result is not `valid` and its `sum` holds the probability at fault.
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

// One Philox call serves four ids: the id at index i takes word i % 4 of the result.
LOTCAST_HD numerics::PhiloxWords replica_words(const numerics::Noise& noise, int64_t i) {
  return numerics::random_words(noise, numerics::kReplicaDraw + static_cast<uint32_t>(i / 4));
}

LOTCAST_HD float replica_uniform(uint64_t word) {
  return static_cast<float>(static_cast<uint32_t>(word) >> 8) * 0x1p-24F;
}

}  // namespace lotcast::balance
