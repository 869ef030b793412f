// A placement's graph and the solver's working arrays, in host memory.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "balance/exact/min_peak.h"

namespace lotcast::balance {

struct Solver : GraphLayout {
  std::vector<int32_t> words, queue;
  std::vector<int64_t> quotas, loads;
  std::vector<MinPeak::Step> steps;

  // The placement's ids are below `experts`, and the ranks divide its size.
  Solver(const std::vector<int32_t>& placement, int ranks, int experts)
      : GraphLayout{experts, static_cast<int>(placement.size()), ranks},
        words(size()),
        queue(ranks),
        quotas(slots),
        loads(ranks),
        steps(ranks) {
    const Graph to = graph();
    const auto writable = [&](const int32_t* array) {
      return words.data() + (array - words.data());
    };
    int32_t* first = writable(to.expert_first);
    for (const int32_t expert : placement) {
      words[kMaxCopies] = std::max(max_copies(), ++first[expert + 1]);
    }
    std::partial_sum(first, first + experts + 1, first);
    std::vector<int32_t> next(first, first + experts);
    for (int slot = 0, listed = 0; slot < slots; ++slot) {
      const int32_t expert = writable(to.expert_of)[slot] = placement[slot];
      const int32_t rank = writable(to.rank_of)[slot] = slot / (slots / ranks);
      writable(to.expert_slots)[next[expert]++] = slot;
      if (to.copies(expert) > 1) {
        writable(to.rank_slots)[listed++] = slot;
      }
      writable(to.rank_first)[rank + 1] = listed;
    }
    for (int expert = 0; expert < experts; ++expert) {
      if (to.copies(expert) > 1) {
        writable(to.replicated)[words[kReplicatedCount]++] = expert;
      }
    }
  }

  Graph graph() const { return graph_in(words.data()); }
  int max_copies() const { return words[kMaxCopies]; }

  MinPeak start() { return {graph(), quotas.data(), loads.data(), steps.data(), queue.data()}; }

  // Returns the peak.
  int64_t solve(const int64_t* counts) { return start().solve<parallel::Solo>(counts); }
};

}  // namespace lotcast::balance
