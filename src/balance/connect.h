// Packs experts so that load can flow between all the ranks.
//
// Load moves only between ranks that share an expert, and with one spare a rank there is just
// enough sharing for a tree. So the shared experts, heaviest first, each join new ranks to one that
// is already in the tree. Any that are left over link the least connected ranks.
#pragma once

#include "balance/packing.h"

namespace lotcast::balance {

struct TreeShape {
  double copy_power;   // Above 1, more experts get a second copy and fewer a third.
  double most_shared;  // The most load of shared experts on a rank, split evenly, over the mean.
  bool forest;         // With too few spares for one tree, make many small ones, not one and none.
};

class Connector {
 public:
  // The loads sum to 1, and a rank has no more slots than there are experts.
  Connector(const Loads& loads, int slots, int ranks, const TreeShape& shape)
      : loads_(loads),
        shape_(shape),
        copies_(count_copies(loads, slots, ranks, shape.copy_power)),
        packing_(ranks, slots),
        depths_(ranks),
        roots_(shape.forest ? ranks - (slots - static_cast<int>(loads.size())) : 1) {}

  Packing pack() {
    const std::vector<int> order = heaviest_first(loads_);
    for (const int expert : order) {
      if (copies_[expert] > 1) {
        share(expert);
      }
    }
    for (const int expert : order) {
      if (copies_[expert] == 1) {
        packing_.put_on_lightest(expert, loads_[expert]);
      }
    }
    packing_.even_out(
        loads_, [&](int expert) { return copies_[expert] == 1; }, 0, packing_.bins(),
        0.002 / packing_.bins());
    return packing_;
  }

 private:
  void share(int expert) {
    const int ranks = packing_.bins();
    const int copies = copies_[expert];
    const double even = loads_[expert] / copies;
    const bool grows = reached_ < ranks;
    const auto cost = [&](int rank) {
      const double load = (packing_.sums[rank] + even) * ranks;
      const double penalty = load > shape_.most_shared ? 100 * load : kDepthCost * depths_[rank];
      return rank < reached_ ? load + penalty : INFINITY;
    };
    const int parent = roots_-- > 0 || !grows ? -1 : packing_.cheapest(cost);
    if (parent >= 0) {
      packing_.put(parent, expert, even);
    }
    for (int copy = parent >= 0 ? 1 : 0; copy < copies; ++copy) {
      if (reached_ < ranks) {
        depths_[reached_] = parent >= 0 ? depths_[parent] + 1 : 0;
        packing_.put(reached_++, expert, even);
      } else {
        packing_.put(another_rank(expert), expert, even);
      }
    }
  }

  // The lightest rank without the expert, preferring one that is no neighbour of those with it.
  int another_rank(int expert) {
    std::vector<bool> near(loads_.size());
    for (int rank = 0; rank < packing_.bins(); ++rank) {
      for (size_t i = 0; i < packing_.held[rank].size() && packing_.holds(rank, expert); ++i) {
        near[packing_.held[rank][i]] = true;
      }
    }
    const int found = packing_.cheapest([&](int rank) {
      const auto& held = packing_.held[rank];
      const bool neighbour = std::any_of(held.begin(), held.end(), [&](int e) { return near[e]; });
      return packing_.holds(rank, expert) ? INFINITY : packing_.sums[rank] * (neighbour ? 2 : 1);
    });
    return found >= 0 ? found : make_room(expert);
  }

  // Every rank with room has the expert. A full one without it passes them an expert they lack.
  int make_room(int expert) {
    const int roomy = packing_.cheapest([&](int rank) { return packing_.sums[rank]; });
    int full = 0;
    while (packing_.holds(full, expert)) {
      ++full;
    }
    auto& held = packing_.held[full];
    const auto moved =
        std::find_if(held.begin(), held.end(), [&](int e) { return !packing_.holds(roomy, e); });
    const double load = loads_[*moved] / copies_[*moved];
    packing_.put(roomy, *moved, load);
    packing_.sums[full] -= load;
    held.erase(moved);
    return full;
  }

  // In mean rank loads a level. A bushy tree has few links that many ranks depend on.
  static constexpr double kDepthCost = 1.5;

  const Loads& loads_;
  TreeShape shape_;
  std::vector<int> copies_;
  Packing packing_;
  std::vector<int> depths_;
  int roots_;
  int reached_ = 0;  // Ranks join in order.
};

}  // namespace lotcast::balance
