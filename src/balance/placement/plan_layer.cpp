// Makes a new placement for one layer. EPLB's packing is the baseline: the default policy aims to
// be no worse than it in an engine that splits evenly, and within that limit lowers the exact
// solver's peak under drift.
#include "balance/placement/connect.h"
#include "balance/placement/drift.h"
#include "balance/placement/flatten.h"
#include "balance/placement/planner.h"
#include "balance/placement/rewire.h"

namespace lotcast::balance {
namespace {

// Keeps the packing with the lowest cost of those that it is offered. A packing is harmful if, on
// the planned load, its even peak is above EPLB's or its exact peak is over 0.9% above EPLB's.
// EPLB's own packing competes only if it puts no expert twice on a rank.
class Contest {
 public:
  Contest(const Loads& loads, const Packing& eplb)
      : loads_(loads), drift_(loads), eplb_(drift_.score(eplb, kBatches)), best_(eplb) {
    if (!eplb.has_twins()) {
      scores_ = eplb_;
      lowest_ = cost(eplb_);
    }
  }

  void offer(Packing packing) {
    packing.weigh(loads_);
    if (!is_harmful() && packing.peak() > packing.mean() * eplb_.planned.even * kRounding) {
      return;
    }
    const Scores scores = drift_.score(packing, kBatches);
    if (cost(scores) < lowest_) {
      lowest_ = cost(scores);
      best_ = packing;
      scores_ = scores;
    }
  }

  bool is_harmful() const { return lowest_ >= kHarmful; }
  const Packing& best() const { return best_; }
  const Scores& scores() const { return scores_; }
  const Scores& eplb() const { return eplb_; }

 private:
  static constexpr int kBatches = 64;
  static constexpr double kRounding = 1 + 1e-10;
  static constexpr double kHarmful = 1e6;

  // The exact peak under drift, plus penalties for doing worse than EPLB. Harm may be unavoidable
  // where EPLB puts an expert twice on a rank, so it is priced and not forbidden. Harm to the exact
  // peak costs more than harm to the even one.
  double cost(const Scores& scores) const {
    const auto past = [](double ours, double limit) { return std::max(ours / limit - 1, 0.0); };
    const double even = past(scores.planned.even, eplb_.planned.even * kRounding);
    const double others = past(scores.planned.exact, eplb_.planned.exact * 1.005) +
                          past(scores.similar.exact, eplb_.similar.exact * 1.005) +
                          past(scores.similar.even, eplb_.similar.even * 1.008) +
                          past(scores.drifted.even, eplb_.drifted.even * 1.02);
    const double exact = past(scores.planned.exact, eplb_.planned.exact * 1.009);
    return scores.drifted.exact + 10 * others + 100 * (even + exact) + (even > 0 ? kHarmful : 0) +
           (exact > 0 ? 2 * kHarmful : 0);
  }

  const Loads& loads_;
  Drift drift_;
  Scores eplb_;
  Packing best_;
  Scores scores_;
  double lowest_ = INFINITY;
};

// Levels the even split, and tries to bring its peak within `budget`. Replicated experts move only
// if the budget needs it, since moving them may disconnect the tree of ranks.
Packing flattened(Packing packing, const Loads& loads, double budget) {
  const Copies copies = packing.weigh(loads);
  const int ranks = packing.bins();
  Flattener unreplicated(packing, copies, 1, 0, ranks);
  unreplicated.level(0.001 * packing.mean());
  unreplicated.lower_peak(budget);
  if (packing.peak() > budget) {
    Flattener(packing, copies, ranks, 0, ranks).lower_peak(budget);
  }
  return packing;
}

// The default policy for one node. It takes the best of a few shapes of tree, and then tries to
// improve that with the Rewirer.
Packing pack_connected(const Loads& loads, int slots, int ranks) {
  constexpr double kPerfect = 1.002;
  constexpr int64_t kTriesPerRank = 150;
  const Packing eplb = pack_as_eplb(loads, slots, ranks);
  Contest contest(loads, eplb);
  const auto offer = [&](const Packing& packing) {
    contest.offer(flattened(packing, loads, eplb.peak()));
  };
  offer(pack_apart(loads, slots, ranks));
  const bool one_tree = slots - std::ssize(loads) + 1 >= ranks;
  for (const double copy_power : {1.0, 1.2, 1.8, 0.8}) {
    for (int forest = 0; forest < (one_tree ? 1 : 2); ++forest) {
      if (slots > std::ssize(loads)) {
        offer(Connector(loads, slots, ranks, {copy_power, forest == 1}).pack());
      }
    }
  }
  // Where a few experts have most of the load, avoiding harm may take very different replica
  // counts.
  for (const double copy_power : {0.5, 0.0, 3.0}) {
    if (contest.is_harmful()) {
      offer(Connector(loads, slots, ranks, {copy_power, false}).pack());
    }
  }
  if (const Scores scores = contest.scores(); scores.drifted.exact > kPerfect && ranks > 1) {
    Packing packing = contest.best();
    const Copies copies = packing.weigh(loads);
    const Limits limits = {std::max(eplb.peak(), packing.peak()),
                           contest.eplb().similar.even * eplb.mean(),
                           (1 + 0.9 * (scores.drifted.exact - 1)) * eplb.mean()};
    Rewirer(packing, copies, limits).run(kTriesPerRank * ranks);
    contest.offer(packing);
  }
  return contest.best();
}

// Packs each node's experts onto its ranks with pack(loads, slots, ranks), and joins the results.
// `nodes` says which groups each node holds.
template <class Pack>
Packing pack_nodes(const Loads& loads, const Sizes& sizes, const Packing& nodes, const Pack& pack) {
  const int group_size = sizes.experts / sizes.groups;
  const int ranks = sizes.ranks / sizes.nodes;
  Packing layer(sizes.ranks, sizes.slots);
  for (int node = 0; node < sizes.nodes; ++node) {
    const auto expert_at = [&](int i) {
      return nodes.held[node][i / group_size] * group_size + i % group_size;
    };
    Loads here(sizes.experts / sizes.nodes);
    for (int i = 0; i < std::ssize(here); ++i) {
      here[i] = loads[expert_at(i)];
    }
    const Packing packing = pack(here, sizes.slots / sizes.nodes, ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      for (const int32_t i : packing.held[rank]) {
        layer.put(node * ranks + rank, expert_at(i), 0);
      }
    }
  }
  return layer;
}

}  // namespace

// Scales only by powers of two, which add no rounding error, so sums that tie for EPLB tie here.
Loads normalised(Loads loads) {
  const double most = *std::max_element(loads.begin(), loads.end());
  double total = 0;
  for (double& load : loads) {
    total += load = most > 0 ? std::ldexp(load, -std::ilogb(most)) : 1;
  }
  for (double& load : loads) {
    load = std::ldexp(load, -std::ilogb(total));
  }
  return loads;
}

Packing plan_layer(const Loads& loads, const Sizes& sizes, PlacementPolicy policy) {
  Loads group_loads(sizes.groups);
  for (int expert = 0; expert < sizes.experts; ++expert) {
    group_loads[expert / (sizes.experts / sizes.groups)] += loads[expert];
  }
  const Packing nodes = pack_as_eplb(group_loads, sizes.groups, sizes.nodes);
  if (policy == PlacementPolicy::eplb) {
    return pack_nodes(loads, sizes, nodes, pack_as_eplb);
  }
  const auto connected = [&](const Packing& groups) {
    return pack_nodes(loads, sizes, groups, [](const Loads& here, int slots, int ranks) {
      return pack_connected(normalised(here), slots, ranks);
    });
  };
  const Packing level = flattened(nodes, group_loads, 0);
  if (level.held == nodes.held) {
    return connected(nodes);
  }
  // Levelling the nodes' loads nearly always wins, but the experts within a node may then pack less
  // well, so both assignments of groups are tried.
  Contest contest(loads, pack_nodes(loads, sizes, nodes, pack_as_eplb));
  contest.offer(connected(level));
  contest.offer(connected(nodes));
  return contest.best();
}

}  // namespace lotcast::balance
