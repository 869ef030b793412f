// The kernels of count and route. Each is one cluster, whose warps each take a run of the ids.
// Every CTA gets all the counts, and solves for itself.
#include "backend/cuda/kernels/placement.h"

namespace lotcast::cuda {

// Calls use(index, id) on all lanes of the warp together. The id is -1 if it names no expert, and
// both are -1 past the end of the warp's run. Returns whether this thread saw an id out of range.
template <class Use>
LOTCAST_DEVICE bool for_each_id(const balance::IdArray& ids, int valid, int experts,
                                const Use& use) {
  constexpr int kDepth = 8;
  const int run = (valid + Cluster::count() - 1) / Cluster::count() * 32;
  const int begin = run * (Cluster::cta() * kWarps + Cta::warp());
  const int end = numerics::smaller(valid, begin + run);
  bool bad = false;
  for (int first = begin; first < end; first += 32 * kDepth) {
    // Each step is done for all the ids before the next, so that no branch comes between two loads.
    int64_t loaded[kDepth];
    LOTCAST_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      loaded[i] = ids.offset(numerics::smaller(first + 32 * i + Warp::index(), end - 1));
    }
    const auto load = [&](const auto* data) {
      LOTCAST_UNROLL
      for (int64_t& offset_then_id : loaded) {
        offset_then_id = data[offset_then_id];
      }
    };
    ids.wide ? load(static_cast<const int64_t*>(ids.data))
             : load(static_cast<const int32_t*>(ids.data));
    LOTCAST_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      const int index = first + 32 * i + Warp::index();
      const bool known = arrays::is_id(loaded[i], experts);
      bad = bad || !known;
      use(index < end ? index : -1, index < end && known ? static_cast<int>(loaded[i]) : -1);
    }
  }
  return bad;
}

// Fills `mine`, and leaves in each warp's tallies how many of each id come before its run.
// Returns how many of the ids are in valid rows.
LOTCAST_DEVICE int count_ids(const Placement& placed, const balance::IdArray& ids,
                             const PerRow& valid_rows) {
  Cluster::release();
  const int64_t rows = arrays::integer_at(valid_rows, 0, ids.rows);
  parallel::share_out<Cta>(kWarps * placed.graph.experts, [&](int i) { placed.tallies[i] = 0; });
  const int valid = placed.report(balance::kBadValidRows, rows < 0 || rows > ids.rows)
                        ? 0
                        : static_cast<int>(rows * ids.columns);
  const int experts = placed.graph.experts;
  uint32_t* tallies = placed.tallies + Cta::warp() * experts;
  placed.report(balance::kBadId, for_each_id(ids, valid, experts, [&](int, int id) {
                  if (id >= 0) {
                    atomic_add(tallies + id, 1);
                  }
                }));
  Cluster::claim();
  parallel::share_out<Cta>(experts, [&](int expert) {
    uint32_t total = 0;
    for (int warp = 0; warp < kWarps; ++warp) {
      total += placed.tallies[warp * experts + expert];
    }
    Cluster::store(placed.cta_tallies + Cluster::cta() * experts + expert, total);
  });
  Cluster::sync();
  parallel::share_out<Cta>(experts, [&](int expert) {
    uint32_t total = 0;
    uint32_t before = 0;
    for (int cta = 0; cta < Cluster::ctas(); ++cta) {
      before = cta == Cluster::cta() ? total : before;
      total += placed.cta_tallies[cta * experts + expert];
    }
    placed.mine[expert] = total;
    for (int warp = 0; warp < kWarps; ++warp) {
      const uint32_t tally = placed.tallies[warp * experts + expert];
      placed.tallies[warp * experts + expert] = before;
      before += tally;
    }
  });
  sync_cta();
  return valid;
}

LOTCAST_DEVICE void run(const Count& work) {
  const Placement placed(work, true);
  count_ids(placed, work.ids, work.valid_rows);
  parallel::share_out<Cluster>(placed.graph.experts,
                               [&](int expert) { work.out(expert) = placed.mine[expert]; });
  if (work.digest != nullptr) {
    const int64_t digest = balance::route_digest<Cta>(placed.graph, work.objective);
    parallel::share_out<Cluster>(1, [&](int) { *work.digest = digest; });
  }
}
LOTCAST_KERNEL(Count)

// Sums each expert's tokens over all sources into `counts`, and over the sources ahead of this one
// into `before`. Returns whether it reported a fault.
LOTCAST_DEVICE bool add_up(const Placement& placed, const balance::Sources& sources) {
  bool bad = false;
  bool foreign = false;
  double tokens = 0;
  parallel::share_out<Cta>(placed.graph.experts, [&](int expert) {
    int64_t total = 0;
    for (int64_t row = 0; row < sources.counts.rows; ++row) {
      const double given = sources.counts.real(row, expert);
      const int64_t count = balance::is_count(given) ? static_cast<int64_t>(given) : 0;
      bad = bad || !balance::is_count(given);
      if (row == sources.me) {
        placed.before[expert] = total;
        foreign = foreign || count != placed.mine[expert];
      }
      total += count;
    }
    placed.counts[expert] = total;
    tokens += static_cast<double>(total);
  });
  tokens = Cta::sum(tokens);
  return placed.report(balance::kBadCounts, bad || tokens >= balance::kMostTokens) ||
         placed.report(balance::kForeignCounts, foreign);
}

// Column -1 of the gathered counts holds each rank's digest.
LOTCAST_DEVICE bool ranks_disagree(const Placement& placed, const Route& work) {
  const int64_t digest = balance::route_digest<Cta>(placed.graph, work.objective);
  const arrays::Matrix& counts = work.sources.counts;
  return placed.report_unless(balance::kRanksDisagree, counts.rows,
                              [&](int64_t rank) { return counts.integer(rank, -1) == digest; });
}

// Writes each id's slot. The number of earlier tokens for the same expert decides which of the
// expert's hands a token falls in.
LOTCAST_DEVICE void hand_out(const Placement& placed, const Route& work, int valid) {
  uint32_t* tallies = placed.tallies + Cta::warp() * placed.graph.experts;
  for_each_id(work.ids, valid, placed.graph.experts, [&](int index, int id) {
    const uint32_t same = matching(id);
    int64_t before = id >= 0 ? tallies[id] + popcount(same & ((1U << Warp::index()) - 1)) : 0;
    sync_warp();
    if (id >= 0 && same >> Warp::index() == 1) {
      tallies[id] += popcount(same);
    }
    sync_warp();
    int32_t slot = -1;
    for (int32_t hand = id >= 0 ? balance::first_hand(placed.graph, id) : 0; id >= 0 && before >= 0;
         ++hand) {
      slot = placed.hands[hand].slot;
      before -= placed.hands[hand].left;
    }
    if (index >= 0) {
      work.out.set(index, slot);
    }
  });
}

LOTCAST_DEVICE void run(const Route& work) {
  const Placement placed(work, true);
  const int valid = count_ids(placed, work.ids, work.valid_rows);
  balance::Sources sources = work.sources;
  sources.counts.data = sources.counts.data != nullptr ? sources.counts.data
                                                       : reinterpret_cast<const char*>(placed.mine);
  const bool fails =
      (work.group != nullptr && ranks_disagree(placed, work)) || add_up(placed, sources);
  if (!fails) {
    placed.solver().solve<Cta>(work.objective, placed.counts, placed.active);
    parallel::phase<Cta>(placed.graph.experts, [&](int expert) {
      balance::deal(placed.graph, sources, expert, placed.mine[expert], placed.before[expert],
                    placed.quotas, placed.hands);
    });
    hand_out(placed, work, valid);
  }
  const int routed = fails ? 0 : valid;
  parallel::share_out<Cluster>(work.ids.size() - routed,
                               [&](int i) { work.out.set(routed + i, -1); });
}
LOTCAST_KERNEL(Route)

}  // namespace lotcast::cuda
