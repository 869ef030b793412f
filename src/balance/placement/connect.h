// Packs experts so that load can flow between all the ranks.
//
// Load moves only between ranks that hold replicas of one expert, and one spare slot per rank gives
// just enough such links for a spanning tree. So the replicated experts, heaviest first, each join
// new ranks to one that is already in the tree. Any that are left over add links between lightly
// loaded ranks, preferring those that are not yet neighbours.
#pragma once

#include <span>

#include "balance/placement/packing.h"

namespace lotcast::balance {

struct TreeShape {
  double copy_power;  // Above 1, more experts get a second copy and fewer a third.
  // With too few spares to span the ranks, make many small trees, not one tree and lone ranks.
  bool forest;
};

class Connector {
 public:
  // A rank has no more slots than there are experts.
  Connector(const Loads& loads, int slots, int ranks, const TreeShape& shape)
      : loads_(loads),
        copies_(loads, replicate(loads, slots, ranks, shape.copy_power)),
        mean_(std::accumulate(loads.begin(), loads.end(), 0.0) / ranks),
        packing_(ranks, slots),
        depths_(ranks),
        holders_(loads.size()),
        near_(ranks, -1),
        roots_(shape.forest ? ranks - (slots - static_cast<int>(loads.size())) : 1) {}

  Packing pack() {
    const std::vector<int> order = heaviest_first(loads_);
    for (const int expert : order) {
      if (copies_.counts[expert] > 1) {
        share(expert);
      }
    }
    for (const int expert : order) {
      if (copies_.counts[expert] == 1) {
        packing_.put_on_lightest(expert, loads_[expert]);
      }
    }
    return packing_;
  }

 private:
  // Places all the replicas of one expert. While some ranks are outside the tree, the first replica
  // goes on a parent rank within it, unless the expert starts a new tree, and the rest on new
  // ranks.
  void share(int expert) {
    const int ranks = packing_.bins();
    const double even = copies_.sizes[expert];
    const auto put = [&](int rank) {
      packing_.put(rank, expert, even);
      note(rank, expert);
    };
    const bool grows = reached_ < ranks;
    const auto cost = [&](int rank) {
      const double load = (packing_.sums[rank] + even) / mean_;
      const double penalty = load > kMostShared ? 100 * load : kDepthCost * depths_[rank];
      return rank < reached_ ? load + penalty : INFINITY;
    };
    const int parent = roots_-- > 0 || !grows ? -1 : packing_.cheapest(cost);
    if (parent >= 0) {
      put(parent);
    }
    // Once every rank is in the tree, a replica goes to the lightest rank. A neighbour of a rank
    // that holds the expert counts as twice as heavy.
    const auto weight = [&](int rank) {
      return packing_.sums[rank] * (near_[rank] == expert ? 2 : 1);
    };
    for (int copy = parent >= 0 ? 1 : 0; copy < copies_.counts[expert]; ++copy) {
      if (reached_ < ranks) {
        depths_[reached_] = parent >= 0 ? depths_[parent] + 1 : 0;
        put(reached_++);
      } else {
        note(packing_.put_apart(expert, copies_, weight), expert);
      }
    }
  }

  // Records that `rank` holds `expert`, and marks the rank's neighbours in near_. Only the rank's
  // last 8 experts are followed, which bounds the cost.
  void note(int rank, int expert) {
    holders_[expert].push_back(rank);
    const std::span<const int32_t> held = packing_.held[rank];
    for (const int32_t link : held.last(std::min<size_t>(held.size(), 8))) {
      for (const int neighbour : holders_[link]) {
        near_[neighbour] = expert;
      }
    }
  }

  // The cost of each level of a parent's depth, in mean rank loads. It favours a shallow tree,
  // which has few links that many ranks depend on.
  static constexpr double kDepthCost = 1.5;
  // A parent is penalised if its replicated experts, split evenly, would pass this share of the
  // mean rank load. The margin leaves room for the lightest experts in its other slots.
  static constexpr double kMostShared = 0.97;

  const Loads& loads_;
  Copies copies_;
  double mean_;
  Packing packing_;
  std::vector<int> depths_;
  std::vector<std::vector<int>> holders_;
  std::vector<int> near_;  // For each rank, the last expert that has a copy on a neighbour.
  int roots_;              // How many more trees to start.
  int reached_ = 0;        // Ranks join in order, so those below this index are in a tree.
};

}  // namespace lotcast::balance
