// What a Balancer holds.
#pragma once

#include <atomic>
#include <mutex>

#include "backend/cuda/gpu_tables.h"
#include "balance/exact/deal.h"
#include "balance/exact/solver.h"
#include "lotcast/balance.h"
#include "parallel/exchange.h"
#include "parallel/fork.h"

namespace lotcast::balance {

struct State {
  explicit State(Solver placed)
      : experts(placed.experts),
        slots(placed.slots),
        ranks(placed.ranks),
        max_copies(placed.max_copies),
        solver(std::move(placed)),
        counts(solver.experts),
        active(solver.experts),
        mine(solver.experts + 1),
        source(solver.experts),
        before(solver.experts),
        cursors(solver.experts + 1),
        hands(2 * solver.slots + solver.experts) {}

  // Fills the solver's quotas with tokens, from `counts`.
  MinPeak solve(Objective objective) {
    MinPeak solved = solver.start();
    solved.solve<parallel::Solo>(objective, counts.data(), active.data());
    return solved;
  }

  // These five are read without taking a turn, while another thread may replace the solver.
  const int experts, slots, ranks;
  std::atomic<int> max_copies;
  std::atomic<uint64_t> updates = 0;
  Solver solver;
  std::optional<int64_t> fixed_width;
  std::vector<int64_t> counts, active;
  std::vector<int64_t> mine;  // This rank's counts, after one for the pads.
  std::vector<int64_t> source, before;
  std::vector<balance::Hand> cursors;  // Each expert's current hand, after one for the pads.
  std::vector<balance::Hand> hands;
  GpuTables gpu;
  parallel::Exchange exchange;

  // A call that a fork cut short may have left the exchange half resized, so the child forgets it.
  // The other arrays keep their sizes, and `update` holds off a fork.
  std::mutex& turn() {
    return turn_.get([this] { std::construct_at(&exchange); });
  }

 private:
  parallel::ForkSafe<std::mutex> turn_;
};

}  // namespace lotcast::balance
