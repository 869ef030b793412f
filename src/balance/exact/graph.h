// A placement as a graph of experts, slots and ranks, and the limits on slots and counts.
#pragma once

#include "numerics/floats.h"

namespace lotcast::balance {

// Two lists are in compressed sparse row form: expert e's slots are expert_slots[expert_first[e]]
// up to expert_slots[expert_first[e + 1]], and rank_first indexes rank_slots in the same way.
struct Graph {
  int experts, slots, ranks, replicated_count;
  const int32_t* expert_of;     // Per slot.
  const int32_t* rank_of;       // Per slot.
  const int32_t* expert_first;  // Into expert_slots.
  const int32_t* expert_slots;
  const int32_t* replicated;  // The experts that have several slots, in order.
  const int32_t* rank_first;  // Into rank_slots.
  const int32_t* rank_slots;  // Only the slots of replicated experts, in slot order.

  LOTCAST_HD int copies(int expert) const {
    return expert_first[expert + 1] - expert_first[expert];
  }
  LOTCAST_HD int32_t slot_of(int expert, int copy) const {
    return expert_slots[expert_first[expert] + copy];
  }
  LOTCAST_HD int replicated_slots() const { return rank_first[ranks]; }
};

// Lays a Graph out in one array of int32 words, which a GPU can copy whole. The offsets depend only
// on the three sizes, so a new placement does not change them.
struct GraphLayout {
  int experts, slots, ranks;

  // The words start with these two numbers.
  enum Header { kReplicatedCount, kMaxCopies };

  LOTCAST_HD int size() const { return 4 + 4 * slots + 2 * experts + ranks; }

  LOTCAST_HD Graph graph_in(const int32_t* words) const {
    const int32_t* per_slot = words + 2;
    const int32_t* per_expert = per_slot + 4 * slots;
    // clang-format off
    return {experts, slots, ranks, words[kReplicatedCount], per_slot, per_slot + slots, per_expert,
            per_slot + 2 * slots, per_expert + experts + 1, per_expert + 2 * experts + 1,
            per_slot + 3 * slots};
    // clang-format on
  }
};

inline constexpr int64_t kMaxSlots = int64_t{1} << 16;

// Whole counts stay below this power of two, so that no sum of them overflows.
inline constexpr int kCountBits = 46;
inline constexpr double kMostTokens = 0x1p62;

LOTCAST_HD bool is_load(double load) {
  return load >= 0 && load < numerics::kInfinity;
}

LOTCAST_HD bool is_count(double count) {
  return count >= 0 && count < static_cast<double>(int64_t{1} << kCountBits) &&
         count == static_cast<double>(static_cast<int64_t>(count));
}

// The index of a value in a sorted array that holds it.
LOTCAST_HD int index_in(const int32_t* sorted, int size, int32_t value) {
  int low = 0;
  for (; size > 1; size -= size / 2) {
    low += sorted[low + size / 2] <= value ? size / 2 : 0;
  }
  return low;
}

}  // namespace lotcast::balance
