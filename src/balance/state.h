// What a Balancer holds.
#pragma once

#include <mutex>

#include "balance/solver.h"
#include "lotcast/balance.h"
#include "mesh/exchange.h"

namespace lotcast::balance {

struct State {
  // Where an expert's next token goes, and how many more may follow it there.
  struct Cursor {
    int64_t left;
    int32_t slot;
    int32_t next;  // Into `hands`.
  };

  explicit State(Solver placed)
      : solver(std::move(placed)),
        counts(solver.experts),
        active(solver.experts),
        mine(solver.experts + 1),
        source(solver.experts),
        before(solver.experts),
        cursors(solver.experts + 1),
        hands(2 * solver.slots + solver.experts) {}

  // Fills the solver's quotas with tokens, from `counts`. Returns the peak.
  int64_t solve(Objective objective) {
    if (objective == Objective::tokens) {
      return solver.solve(counts.data());
    }
    std::transform(counts.begin(), counts.end(), active.begin(), [](int64_t n) { return n > 0; });
    const int64_t peak = solver.solve(active.data());
    for (int slot = 0; slot < solver.slots; ++slot) {
      solver.quotas[slot] *= counts[solver.expert_of[slot]];
    }
    return peak;
  }

  Solver solver;
  std::optional<int64_t> fixed_width;
  std::vector<int64_t> counts, active;
  std::vector<int64_t> mine;  // This rank's counts, after one for the pads.
  std::vector<int64_t> source, before;
  std::vector<Cursor> cursors, hands;
  mesh::Exchange exchange;
  std::mutex turn;
};

}  // namespace lotcast::balance
