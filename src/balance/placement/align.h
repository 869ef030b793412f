// Renumbers a packing's nodes, ranks and slots so that it moves few of an earlier one's weights.
#pragma once

#include <utility>

#include "balance/placement/packing.h"

namespace lotcast::balance {

// Reorders `count` runs of `width` ranks, from rank `first` on: most experts in common first.
inline void match_runs(Packing& packing, const Packing& previous, int experts, int first, int count,
                       int width) {
  std::vector<std::vector<int>> was_in(experts);
  for (int rank = 0; rank < count * width; ++rank) {
    for (const int32_t expert : previous.held[first + rank]) {
      was_in[expert].push_back(rank / width);
    }
  }
  // Each run names the few earlier ones that are most like it.
  std::vector<std::pair<int, int>> pairs;
  Loads common;
  for (int from = 0; from < count; ++from) {
    Loads with(count);
    for (int rank = from * width; rank < (from + 1) * width; ++rank) {
      for (const int32_t expert : packing.held[first + rank]) {
        parallel::Interruptible::checkpoint(count);
        for (const int run : was_in[expert]) {
          with[run] += 1;
        }
      }
    }
    std::rotate(with.begin(), with.begin() + from, with.end());  // So that ties spread out.
    for (int choice = 0; choice < std::min(count, 16); ++choice) {
      const auto best = std::max_element(with.begin(), with.end());
      pairs.emplace_back(from, (best - with.begin() + from) % count);
      common.push_back(std::exchange(*best, -1));
    }
  }
  const auto held = packing.held;
  std::vector<bool> moved(count);
  std::vector<bool> taken(count);
  const auto move = [&](int from, int to) {
    if (!moved[from] && !taken[to]) {
      moved[from] = taken[to] = true;
      std::copy_n(held.begin() + first + from * width, width,
                  packing.held.begin() + first + to * width);
    }
  };
  for (const int pair : heaviest_first(common)) {
    move(pairs[pair].first, pairs[pair].second);
  }
  for (int from = 0, to = 0; from < count; ++from) {
    for (; !moved[from]; ++to) {
      move(from, to);
    }
  }
}

inline void align(Packing& packing, const Packing& previous, int experts, int nodes) {
  const int per_node = packing.bins() / nodes;
  match_runs(packing, previous, experts, 0, nodes, per_node);
  for (int node = 0; node < nodes; ++node) {
    match_runs(packing, previous, experts, node * per_node, per_node, 1);
  }
  // On each rank, an expert that stays keeps its slot, and the newcomers take the others.
  std::vector<int> unplaced(experts);
  for (int rank = 0; rank < packing.bins(); ++rank) {
    std::vector<int32_t> slots = previous.held[rank];
    for (const int32_t expert : packing.held[rank]) {
      ++unplaced[expert];
    }
    for (int32_t& expert : slots) {
      if (unplaced[expert] > 0) {
        --unplaced[expert];
      } else {
        expert = -1;
      }
    }
    auto slot = slots.begin();
    for (const int32_t expert : packing.held[rank]) {
      for (; unplaced[expert] > 0; --unplaced[expert]) {
        *(slot = std::find(slot, slots.end(), -1)) = expert;
      }
    }
    packing.held[rank] = slots;
  }
}

}  // namespace lotcast::balance
