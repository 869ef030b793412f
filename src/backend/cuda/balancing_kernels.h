// The arguments of the balancing kernels. Each type names its kernel.
#pragma once

#include "arrays/seeds.h"
#include "backend/cuda/launch.h"
#include "balance/calls.h"
#include "balance/lp/lp_batch.h"

namespace lotcast::cuda {

// A placement's graph on the GPU.
struct Tables : balance::GraphLayout {
  const int32_t* words = nullptr;
  uint32_t* faults = nullptr;
};

// One CTA's working arrays for a placement.
struct BalanceScratch {
  int32_t *tables, *queue;
  // Per expert, `mine` counts this source's tokens, `before` those of earlier sources, and `counts`
  // those of all sources.
  int64_t *counts, *active, *mine, *before, *quotas, *loads;
  balance::MinPeak::Step* steps;
  balance::Hand* hands;
  uint32_t* tallies;      // Per warp and expert,
  uint32_t* cta_tallies;  // and per CTA of the cluster and expert.
  size_t bytes;

  LOTCAST_HD BalanceScratch(const Tables& placed, bool reads_ids, std::byte* memory) {
    parallel::Arena arena(memory);
    arena.take(tables, placed.size());
    arena.take_each(placed.ranks, queue, loads, steps);
    arena.take_each(placed.experts, counts, active, mine, before);
    arena.take(quotas, placed.slots);
    arena.take(hands, reads_ids ? 2 * placed.slots + placed.experts : 0);
    arena.take(tallies, reads_ids ? kWarps * placed.experts : 0);
    arena.take(cta_tallies, reads_ids ? kLargestCluster * placed.experts : 0);
    bytes = arena.bytes();
  }
};

struct BalanceWork {
  Tables tables;
  ScratchSpace space{};
};

struct Solve : BalanceWork, balance::SolveCall {};
struct WriteProgram : BalanceWork, balance::ProgramCall {};
struct WriteShares : BalanceWork, balance::SharesCall {};

struct Count : BalanceWork, balance::CountCall {
  int64_t* digest = nullptr;  // If not null, it receives the route_digest for `objective`.
  Objective objective = Objective::tokens;
};
struct Route : BalanceWork, balance::RouteCall {};

struct Dispatch : balance::DispatchCall {
  uint32_t* faults;
};

struct SolveLp {
  balance::LpBatch batch;
  ScratchSpace near{}, far{};  // `near` is in shared memory if it fits, and `far` never is.
};

}  // namespace lotcast::cuda
