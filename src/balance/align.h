// Renumbers a packing's nodes, ranks and slots so that it moves few of an earlier one's weights.
#pragma once

#include "balance/packing.h"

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
  Loads common(size_t{1} * count * count);
  for (int rank = 0; rank < count * width; ++rank) {
    for (const int32_t expert : packing.held[first + rank]) {
      for (const int run : was_in[expert]) {
        common[size_t{1} * (rank / width) * count + run] += 1;
      }
    }
  }
  const auto held = packing.held;
  std::vector<bool> moved(count);
  std::vector<bool> taken(count);
  for (const int pair : heaviest_first(common)) {
    const int from = pair / count;
    const int to = pair % count;
    if (!moved[from] && !taken[to]) {
      moved[from] = taken[to] = true;
      std::copy_n(held.begin() + first + from * width, width,
                  packing.held.begin() + first + to * width);
    }
  }
}

inline void align(Packing& packing, const Packing& previous, int experts, int nodes) {
  const int per_node = packing.bins() / nodes;
  match_runs(packing, previous, experts, 0, nodes, per_node);
  for (int node = 0; node < nodes; ++node) {
    match_runs(packing, previous, experts, node * per_node, per_node, 1);
  }
  for (int rank = 0; rank < packing.bins(); ++rank) {
    auto& held = packing.held[rank];
    for (size_t slot = 0; slot < held.size(); ++slot) {
      const auto found = std::find(held.begin(), held.end(), previous.held[rank][slot]);
      if (found != held.end()) {
        std::swap(*found, held[slot]);
      }
    }
  }
}

}  // namespace lotcast::balance
