// Deals an expert's quotas to the sources of its tokens, which are the ranks that route them.
//
// Each source first fills its own rank's slots. The remaining tokens, in source order, then fill
// the remaining quotas, in slot order. Every rank works out the same deal, and keeps its own part.
#pragma once

#include "arrays/digest.h"
#include "arrays/matrix.h"
#include "balance/exact/graph.h"
#include "lotcast/balance.h"

namespace lotcast::balance {

// A run of one expert's tokens that go to one slot. `left` counts those still to be sent.
struct Hand {
  int64_t left;
  int32_t slot;
  int32_t next;  // The index of the hand that follows.
};

// The index of an expert's first hand. It has at most two hands for each slot, one local and one
// not, and room for one more, which `deal` may write but nothing reads.
LOTCAST_HD int32_t first_hand(const Graph& graph, int expert) {
  return 2 * graph.expert_first[expert] + expert;
}

// Row r of `counts` holds the tokens per expert of the source on rank first_rank + r. Row `me` is
// the caller's.
struct Sources {
  arrays::Matrix counts;
  int64_t first_rank;
  int64_t me;
};

// Writes the caller's hands for one expert. The caller has `wanted` tokens for that expert, and the
// sources in earlier rows have `before` in all. The expert's quotas are overwritten.
LOTCAST_HD void deal(const Graph& graph, const Sources& sources, int expert, int64_t wanted,
                     int64_t before, int64_t* quotas, Hand* hands) {
  int32_t index = first_hand(graph, expert);
  const auto hand = [&](int32_t slot, int64_t amount) {
    hands[index] = {amount, slot, index + 1};
    index += amount > 0 ? 1 : 0;
    wanted -= amount;
  };
  int64_t own = 0;
  int64_t last_row = 0;
  for (int copy = 0; copy < graph.copies(expert); ++copy) {
    const int32_t slot = graph.slot_of(expert, copy);
    const int64_t row = graph.rank_of[slot] - sources.first_rank;
    if (copy == 0 || row != last_row) {
      own = row >= 0 && row < sources.counts.rows
                ? static_cast<int64_t>(sources.counts.real(row, expert))
                : 0;
    }
    const int64_t local = numerics::smaller(own, quotas[slot]);
    own -= local;
    quotas[slot] -= local;
    before -= row < sources.me ? local : 0;
    hand(slot, row == sources.me ? local : 0);
    last_row = row;
  }
  for (int copy = 0; copy < graph.copies(expert); ++copy) {
    const int32_t slot = graph.slot_of(expert, copy);
    hand(slot, numerics::smaller(numerics::larger<int64_t>(quotas[slot] - before, 0), wanted));
    before = numerics::larger<int64_t>(before - quotas[slot], 0);
  }
}

// A hash of what the ranks of a route must agree on: the placement, the ranks and the objective.
template <class Team>
LOTCAST_HD int64_t route_digest(const Graph& graph, Objective objective) {
  arrays::Digest digest;
  digest.add_each<Team>(graph.slots, [&](int64_t slot) { return graph.expert_of[slot]; });
  return static_cast<int64_t>(digest.add(graph.ranks, objective).value());
}

}  // namespace lotcast::balance
