// Revises an earlier placement, and moves experts' weights only where the gain is worth the move.
#include <set>

#include "balance/placement/align.h"
#include "balance/placement/drift.h"
#include "balance/placement/flatten.h"
#include "balance/placement/planner.h"

namespace lotcast::balance {
namespace {

constexpr int kBatches = 128;
// A change must lower the expected peak by the fraction kToll, plus kTollOfMovingAll times the
// share of slots that it moves.
constexpr double kToll = 0.005;
constexpr double kTollOfMovingAll = 0.03;

// Whether every expert has a slot, and each group is on one node.
bool is_usable(const Packing& packing, const Sizes& sizes) {
  std::set<int> experts;
  std::set<std::pair<int, int>> on_nodes;
  for (int rank = 0; rank < sizes.ranks; ++rank) {
    for (const int32_t expert : packing.held[rank]) {
      experts.insert(expert);
      on_nodes.emplace(rank / (sizes.ranks / sizes.nodes), expert / (sizes.experts / sizes.groups));
    }
  }
  return std::ssize(experts) == sizes.experts && std::ssize(on_nodes) == sizes.groups;
}

double share_moved(const Packing& from, const Packing& to) {
  const std::vector<int32_t> before = from.flat();
  return std::inner_product(before.begin(), before.end(), to.flat().begin(), 0.0, std::plus<>(),
                            std::not_equal_to<>()) /
         static_cast<double>(before.size());
}

// EPLB's policy is judged by an even split of the recorded load. The default serves engines with
// and without the exact solver, so it is judged by the mean of both peaks under drift.
double expected_peak(const Scores& scores, PlacementPolicy policy) {
  return policy == PlacementPolicy::eplb ? scores.planned.even
                                         : (scores.drifted.even + scores.drifted.exact) / 2;
}

bool is_no_worse(const Scores& scores, const Scores& kept) {
  constexpr double kRounding = 1 + 1e-8;
  return scores.planned.even <= kept.planned.even * kRounding &&
         scores.planned.exact <= kept.planned.exact * kRounding;
}

}  // namespace

Packing revise_layer(const Packing& previous, const Loads& loads, bool idle, const Sizes& sizes,
                     PlacementPolicy policy) {
  const bool usable = is_usable(previous, sizes);
  if (usable && idle) {
    return previous;
  }
  const auto aligned = [&](PlacementPolicy kind) {
    Packing packing = plan_layer(loads, sizes, kind);
    align(packing, previous, sizes.experts, sizes.nodes);
    return packing;
  };
  Packing fresh = aligned(policy);
  if (!usable) {
    return fresh;
  }
  Drift drift(loads);
  const Scores kept = drift.score(previous, kBatches);
  const Scores anew = drift.score(fresh, kBatches);
  // A second replica on one rank wastes a slot, so the default policy needs no gain to free it.
  if (policy == PlacementPolicy::connected && previous.has_twins() && is_no_worse(anew, kept)) {
    return fresh;
  }
  Packing best = previous;
  double lowest = expected_peak(kept, policy);
  if (expected_peak(anew, policy) * (1 + kToll) >= lowest) {
    return best;
  }
  const auto offer = [&](const Packing& packing, const Scores& scores) {
    const double toll = kToll + kTollOfMovingAll * share_moved(previous, packing);
    const double cost = expected_peak(scores, policy) * (1 + toll);
    if (cost < lowest && is_no_worse(scores, kept)) {
      lowest = cost;
      best = packing;
    }
  };
  offer(fresh, anew);
  // EPLB's new plan may have been rejected only for its exact peak. The default plan is as good
  // when split evenly and tends to do better with the solver, so it is offered too.
  if (policy == PlacementPolicy::eplb && !is_no_worse(anew, kept)) {
    const Packing connected = aligned(PlacementPolicy::connected);
    offer(connected, drift.score(connected, kBatches));
  }
  Packing swapped = previous;
  const Copies copies = swapped.weigh(loads);
  fresh.weigh(loads);
  const int per_node = sizes.ranks / sizes.nodes;
  // Each step swaps toward `slack` times the new plan's even peak. Only the last may move
  // replicated experts.
  for (const auto& [slack, most_copies] :
       {std::pair(1.1, 1), {1.03, 1}, {1.01, 1}, {1.03, sizes.slots}}) {
    for (int first = 0; first < sizes.ranks; first += per_node) {
      Flattener(swapped, copies, most_copies, first, first + per_node)
          .lower_peak(fresh.peak() * slack);
    }
    offer(swapped, drift.score(swapped, kBatches));
  }
  return best;
}

}  // namespace lotcast::balance
