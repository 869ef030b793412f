// A placement's graph and the solver's working arrays, in host memory.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "balance/exact/min_peak.h"

namespace lotcast::balance {

struct Solver {
  int experts, slots, ranks;
  int max_copies = 0;
  std::vector<int32_t> expert_of, rank_of, expert_first, expert_slots, replicated, rank_first,
      rank_slots, queue;
  std::vector<int64_t> quotas, loads;
  std::vector<MinPeak::Step> steps;

  // The placement's ids are below `experts`, and the ranks divide its size.
  Solver(std::vector<int32_t> placement, int ranks, int experts)
      : experts(experts),
        slots(static_cast<int>(placement.size())),
        ranks(ranks),
        expert_of(std::move(placement)),
        rank_of(slots),
        expert_first(experts + 1),
        expert_slots(slots),
        rank_first(ranks + 1),
        queue(ranks),
        quotas(slots),
        loads(ranks),
        steps(ranks) {
    for (const int32_t expert : expert_of) {
      max_copies = std::max(max_copies, ++expert_first[expert + 1]);
    }
    std::partial_sum(expert_first.begin(), expert_first.end(), expert_first.begin());
    std::vector<int32_t> next = expert_first;
    for (int slot = 0; slot < slots; ++slot) {
      const int32_t expert = expert_of[slot];
      rank_of[slot] = slot / (slots / ranks);
      expert_slots[next[expert]++] = slot;
      if (slots_of(expert).size() > 1) {
        rank_slots.push_back(slot);
      }
      rank_first[rank_of[slot] + 1] = static_cast<int32_t>(rank_slots.size());
    }
    for (int expert = 0; expert < experts; ++expert) {
      if (slots_of(expert).size() > 1) {
        replicated.push_back(expert);
      }
    }
  }

  std::span<const int32_t> slots_of(int expert) const {
    return {expert_slots.data() + expert_first[expert],
            expert_slots.data() + expert_first[expert + 1]};
  }

  Graph graph() const {
    return {experts,
            slots,
            ranks,
            static_cast<int>(replicated.size()),
            expert_of.data(),
            rank_of.data(),
            expert_first.data(),
            expert_slots.data(),
            replicated.data(),
            rank_first.data(),
            rank_slots.data()};
  }

  MinPeak start() { return {graph(), quotas.data(), loads.data(), steps.data(), queue.data()}; }

  // Returns the peak.
  int64_t solve(const int64_t* counts) { return start().solve<parallel::Solo>(counts); }
};

}  // namespace lotcast::balance
