// Writes a solver's results to the caller's arrays: quotas, rank loads, the peak and shares.
#pragma once

#include "arrays/output.h"
#include "balance/exact/min_peak.h"

namespace lotcast::balance {

// Writes each replica's share of its expert's load, as `[experts, width]` padded with zeros.
struct ShareWriter {
  arrays::Output<float> shares;
  int width;
  bool packed;

  ShareWriter(const char* operation, const char* name, const MutableView& out, int experts,
              int width, int gpu)
      : shares(operation, name, out, {experts, width}, 1, gpu),
        width(width),
        packed(out.strides[0] == width && out.strides[1] == 1) {}

  // Splits each expert in proportion to amount(slot), or evenly if its amounts are all 0.
  template <class Team, class Amount>
  LOTCAST_HD void write(const Graph& graph, const Amount& amount) const {
    const int64_t size = int64_t{graph.experts} * width;
    if (packed) {
      parallel::share_out<Team>(size, [first = &shares(0)](int64_t i) { first[i] = 0; });
    } else {
      parallel::share_out<Team>(size, [&](int64_t i) { shares(i / width, i % width) = 0; });
    }
    parallel::phase<Team>(graph.experts, [&](int expert) { shares(expert) = 1; });
    parallel::share_out<Team>(graph.replicated_count, [&](int i) {
      const int expert = graph.replicated[i];
      const int copies = graph.copies(expert);
      double total = 0;
      for (int copy = 0; copy < copies; ++copy) {
        total += amount(graph.slot_of(expert, copy));
      }
      for (int copy = 0; copy < numerics::smaller(copies, width); ++copy) {
        shares(expert, copy) = static_cast<float>(
            total > 0 ? amount(graph.slot_of(expert, copy)) / total : 1.0 / copies);
      }
    });
  }

  // Takes the amounts from a solution x of the linear program, whose first variables are the slots
  // of replicated experts.
  template <class Team>
  LOTCAST_HD void write(const Graph& graph, const arrays::Matrix& x,
                        const arrays::Matrix& loads) const {
    write<Team>(graph, [&](int32_t slot) {
      const double y = x.real(0, index_in(graph.rank_slots, graph.replicated_slots(), slot));
      return loads.real(0, graph.expert_of[slot]) > 0 ? numerics::larger(y, 0.0) : 0;
    });
  }
};

struct SplitWriter {
  arrays::Output<int64_t> quotas, loads, peak;
  ShareWriter shares;

  SplitWriter(const SplitView& out, const Graph& graph, int width, int gpu)
      : quotas("solve", "out.quotas", out.quotas, {graph.slots}, 1, gpu),
        loads("solve", "out.rank_loads", out.rank_loads, {graph.ranks}, 1, gpu),
        peak("solve", "out.peak", out.peak, {}, 0, gpu),
        shares("solve", "out.probabilities", out.probabilities, graph.experts, width, gpu) {}

  template <class Team>
  LOTCAST_HD void write(const MinPeak& solved) const {
    parallel::share_out<Team>(1, [&](int) { peak(0) = solved.target; });
    parallel::share_out<Team>(solved.graph.slots,
                              [&](int slot) { quotas(slot) = solved.quotas[slot]; });
    parallel::share_out<Team>(solved.graph.ranks,
                              [&](int rank) { loads(rank) = solved.loads[rank]; });
    shares.write<Team>(solved.graph,
                       [&](int32_t slot) { return static_cast<double>(solved.quotas[slot]); });
  }
};

}  // namespace lotcast::balance
