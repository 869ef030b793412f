// A CTA's own copy of a placement, and the faults that it reports.
#pragma once

#include "backend/cuda/balancing_kernels.h"
#include "backend/cuda/kernels/teams.h"

namespace lotcast::cuda {

struct Placement : BalanceScratch {
  balance::Graph graph;
  uint32_t* faults;

  LOTCAST_DEVICE Placement(const BalanceWork& work, bool reads_ids)
      : BalanceScratch(work.tables, reads_ids, cta_scratch(work.space)),
        faults(work.tables.faults) {
    parallel::share_out<Cta>(work.tables.ranks, [&](int rank) { loads[rank] = 0; });
    parallel::phase<Cta>(work.tables.size(), [&](int i) { tables[i] = work.tables.words[i]; });
    graph = work.tables.graph_in(tables);
  }

  LOTCAST_DEVICE int max_copies() const { return tables[Tables::kMaxCopies]; }
  LOTCAST_DEVICE balance::MinPeak solver() const { return {graph, quotas, loads, steps, queue}; }

  // Returns whether any thread found the fault. It is also a barrier.
  LOTCAST_DEVICE bool report(balance::Fault fault, bool found) const {
    if (found) {
      atomic_or(faults, fault);
    }
    return Cta::any(found);
  }

  // Reports the fault, and returns true, if valid(i) fails for some i below `size`.
  template <class Valid>
  LOTCAST_DEVICE bool report_unless(balance::Fault fault, int64_t size, const Valid& valid) const {
    bool found = false;
    parallel::share_out<Cta>(size, [&](int64_t i) { found = !valid(i) || found; });
    return report(fault, found);
  }
};

}  // namespace lotcast::cuda
