// Improves the tree in which replicated experts link the ranks, by random swaps that keep the even
// split within a budget.
//
// In a tree, whether a peak can be met is settled from the leaves up: each rank offers its room to
// the expert above it, and each expert leaves to the rank above it what does not fit below. With
// drift those amounts are random. Passing up only their means and variances gives each rank's
// chance of overflowing, and a swap changes only two paths, so thousands can be tried in a
// millisecond.
#pragma once

#include <optional>
#include <random>
#include <utility>

#include "balance/placement/drift.h"
#include "balance/placement/moments.h"

namespace lotcast::balance {

// Limits on the load of any one rank.
struct Limits {
  double budget;   // Split evenly, none may pass this.
  double similar;  // Split evenly, few should pass this on similar traffic.
  double drifted;  // With the exact solver, few should have to pass this under drift.
};

class Rewirer {
 public:
  Rewirer(Packing& packing, const Copies& copies, const Limits& limits)
      : packing_(packing),
        sizes_(copies.sizes),
        limits_(limits),
        ranks_(packing.bins()),
        links_(sizes_.size()) {
    const std::vector<int> order = span_tree();
    std::for_each(order.rbegin(), order.rend(), [&](int rank) {
      update(rank);
      ranks_[rank].even_risk = even_risk(rank);
    });
  }

  // Tries this many random swaps, and keeps each one that lowers the total risk of overflow.
  void run(int64_t tries) {
    std::minstd_rand random;  // The same loads must give the same plan.
    const auto pick = [&] {
      const auto bits = static_cast<int>(random());
      return Copy{bits % packing_.bins(), bits / packing_.bins() % packing_.room};
    };
    for (; tries > 0; --tries) {
      // Light copies matter little, so the heavier of two is tried.
      const Copy one = pick();
      const Copy other = pick();
      attempt(sizes_[at(one)] < sizes_[at(other)] ? other : one, pick());
    }
  }

 private:
  struct Copy {
    int rank, slot;
  };

  struct Rank {
    int up = -1;      // The expert that joins it to the tree, unless it is a root.
    Moments room;     // The load that it can take from `up`.
    double risk = 0;  // The chance that it must pass Limits::drifted.
    double even_risk = 0;
  };

  // A replicated expert that joins the ranks `below` to the rank `above`. `left_over` is its load
  // that does not fit below. A replica that would close a cycle counts as a fixed load on its rank.
  struct Link {
    int above = -1;
    std::vector<int> below;
    Moments left_over;
  };

  struct Saved {
    int rank;
    Rank state;
    Moments left_over;
  };

  // Builds a spanning forest breadth first. Returns the ranks, each before those below it.
  std::vector<int> span_tree() {
    std::vector<std::vector<int>> holders(sizes_.size());
    for (int rank = 0; rank < packing_.bins(); ++rank) {
      for (const int32_t expert : packing_.held[rank]) {
        holders[expert].push_back(rank);
      }
    }
    std::vector<int> order;
    std::vector<bool> reached(ranks_.size());
    for (size_t head = 0, root = 0; head < ranks_.size(); ++head) {
      if (head == order.size()) {
        root = std::find(reached.begin() + root, reached.end(), false) - reached.begin();
        reached[order.emplace_back(root)] = true;
      }
      for (const int32_t expert : packing_.held[order[head]]) {
        for (const int rank : std::exchange(holders[expert], {})) {
          if (!reached[rank]) {
            reached[order.emplace_back(rank)] = true;
            ranks_[rank].up = expert;
            links_[expert].above = order[head];
            links_[expert].below.push_back(rank);
          }
        }
      }
    }
    return order;
  }

  int32_t& at(Copy copy) { return packing_.held[copy.rank][copy.slot]; }
  int parent(int rank) const { return ranks_[rank].up < 0 ? -1 : links_[ranks_[rank].up].above; }

  // A normal variable needs a little more spread than a log-normal one for the same upper tail.
  static Moments drifting(double load, double sigma = kDrift) {
    return {load, 1.5 * sigma * sigma * load * load};
  }

  // The chance that the rank passes Limits::similar when split evenly. It is weighted a tenth as
  // much as the exact solver's risk, which is enough to keep the even split no worse.
  double even_risk(int rank) const {
    Moments room = {limits_.similar, 0};
    for (const int32_t expert : packing_.held[rank]) {
      room.add(drifting(-sizes_[expert], kSimilar));
    }
    return 0.1 * PositivePart(room).chance_of_none;
  }

  // Recomputes a rank, and the link above it, from what is below. Returns the change in its risk.
  double update(int rank) {
    Rank& here = ranks_[rank];
    Moments load;
    for (const int32_t expert : packing_.held[rank]) {
      if (expert != here.up) {
        load.add(links_[expert].above == rank ? links_[expert].left_over
                                              : drifting(sizes_[expert]));
      }
    }
    const PositivePart room({limits_.drifted - load.mean, load.variance});
    here.room = room.moments;
    if (here.up >= 0) {
      Link& link = links_[here.up];
      Moments excess = drifting(sizes_[here.up] * static_cast<double>(link.below.size() + 1));
      for (const int other : link.below) {
        excess.add({-ranks_[other].room.mean, ranks_[other].room.variance});
      }
      link.left_over = PositivePart(excess).moments;
    }
    return room.chance_of_none - std::exchange(here.risk, room.chance_of_none);
  }

  // Recomputes the path from a rank whose experts have changed up to its root, and returns the
  // change in risk. The old values go to saved_, so that `attempt` can restore them.
  double update_path(int changed) {
    double change = 0;
    for (int rank = changed; rank >= 0; rank = parent(rank)) {
      const int up = ranks_[rank].up;
      saved_.push_back({rank, ranks_[rank], up >= 0 ? links_[up].left_over : Moments()});
      change += update(rank);
    }
    const double before = std::exchange(ranks_[changed].even_risk, even_risk(changed));
    return change + ranks_[changed].even_risk - before;
  }

  bool reaches_a_root(int rank) const {
    for (size_t steps = 0; rank >= 0 && steps < ranks_.size(); ++steps) {
      rank = parent(rank);
    }
    return rank < 0;
  }

  bool can_swap(Copy a, Copy b) {
    return (at(a) == ranks_[a.rank].up) == (at(b) == ranks_[b.rank].up) &&
           !packing_.holds(a.rank, at(b)) && !packing_.holds(b.rank, at(a));
  }

  // Swaps two replicas, each of which keeps its role in the tree. Doing this twice undoes it.
  void swap(Copy a, Copy b) {
    for (const auto& [from, to] : {std::pair(a, b), std::pair(b, a)}) {
      Link& link = links_[at(from)];
      link.above = link.above == from.rank ? to.rank : link.above;
      std::replace(link.below.begin(), link.below.end(), from.rank, to.rank);
      packing_.sums[from.rank] += sizes_[at(to)] - sizes_[at(from)];
    }
    if (at(a) == ranks_[a.rank].up) {
      std::swap(ranks_[a.rank].up, ranks_[b.rank].up);
    }
    std::swap(at(a), at(b));
  }

  bool fits(Copy a, Copy b, double moved) const {
    return std::max(packing_.sums[a.rank] - moved, packing_.sums[b.rank] + moved) <= limits_.budget;
  }

  // Looks for a second swap between the ranks of a and b, among their next few slots, that brings
  // both ranks back within the budget.
  std::optional<std::pair<Copy, Copy>> counterweight(Copy a, Copy b, double moved) {
    const int reach = std::min(packing_.room - 1, 8);
    const auto next = [&](Copy copy) {
      return Copy{copy.rank, copy.slot + 1 < packing_.room ? copy.slot + 1 : 0};
    };
    Copy c = next(a);
    for (int i = 0; i < reach; ++i, c = next(c)) {
      Copy d = next(b);
      for (int j = 0; j < reach; ++j, d = next(d)) {
        if (fits(a, b, moved + sizes_[at(c)] - sizes_[at(d)]) && can_swap(c, d)) {
          return std::pair(c, d);
        }
      }
    }
    return std::nullopt;
  }

  // Swaps two copies, and two more if the budget needs that. It is undone unless the risk falls.
  void attempt(Copy a, Copy b) {
    parallel::Interruptible::checkpoint(100 * int64_t{packing_.room});
    if (!can_swap(a, b)) {
      return;
    }
    const double moved = sizes_[at(a)] - sizes_[at(b)];
    const auto second = fits(a, b, moved) ? std::nullopt : counterweight(a, b, moved);
    if (!second && !fits(a, b, moved)) {
      return;
    }
    const auto toggle = [&] {
      swap(a, b);
      if (second) {
        swap(second->first, second->second);
      }
    };
    toggle();
    saved_.clear();
    if (reaches_a_root(a.rank) && reaches_a_root(b.rank) &&
        update_path(a.rank) + update_path(b.rank) < 0) {
      return;
    }
    std::for_each(saved_.rbegin(), saved_.rend(), [&](const Saved& was) {
      ranks_[was.rank] = was.state;
      if (was.state.up >= 0) {
        links_[was.state.up].left_over = was.left_over;
      }
    });
    toggle();
  }

  Packing& packing_;
  const Loads& sizes_;
  Limits limits_;
  std::vector<Rank> ranks_;
  std::vector<Link> links_;  // By expert.
  std::vector<Saved> saved_;
};

}  // namespace lotcast::balance
