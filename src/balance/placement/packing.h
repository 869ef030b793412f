// Packs items into bins that each hold the same number: experts on ranks, or groups on nodes.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <vector>

#include "parallel/interrupt.h"

namespace lotcast::balance {

using Loads = std::vector<double>;

// Indices by falling value, the lower index first among equals.
inline std::vector<int> heaviest_first(const Loads& values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return values[a] > values[b]; });
  return order;
}

// Returns one expert for each slot: every expert once, and then the extra replicas. Each spare slot
// goes to the expert with the highest load / copies^power, up to `most` copies of one expert.
inline std::vector<int> replicate(const Loads& loads, int slots, int most, double power) {
  std::vector<int> experts(loads.size());
  std::iota(experts.begin(), experts.end(), 0);
  std::vector<int> copies(loads.size(), 1);
  // Each claim on a spare slot is (priority, -expert), so that the lowest id wins a tie.
  std::priority_queue<std::pair<double, int>> claims;
  for (const int expert : experts) {
    claims.emplace(loads[expert], -expert);
  }
  while (std::ssize(experts) < slots) {
    const int expert = experts.emplace_back(-claims.top().second);
    claims.pop();
    if (++copies[expert] < most) {
      claims.emplace(loads[expert] / std::pow(copies[expert], power), -expert);
    }
  }
  return experts;
}

// For each item: how many copies it has, and the load of one when it is split evenly.
struct Copies {
  std::vector<int> counts;
  Loads sizes;

  // `items` has an entry for each copy.
  Copies(const Loads& loads, const std::vector<int>& items) : counts(loads.size()), sizes(loads) {
    for (const int item : items) {
      ++counts[item];
    }
    std::transform(sizes.begin(), sizes.end(), counts.begin(), sizes.begin(), std::divides<>());
  }
};

// Each bin holds up to `room` items. `held` has each bin's items in slot order, `sums` its load.
struct Packing {
  int room;
  std::vector<std::vector<int32_t>> held;
  Loads sums;

  Packing(int bins, int items) : room(items / bins), held(bins), sums(bins) {}

  int bins() const { return static_cast<int>(held.size()); }
  bool has_room(int bin) const { return std::ssize(held[bin]) < room; }
  bool holds(int bin, int item) const {
    return std::find(held[bin].begin(), held[bin].end(), item) != held[bin].end();
  }
  void put(int bin, int item, double load) {
    held[bin].push_back(item);
    sums[bin] += load;
  }

  // The bin with room whose cost(bin) is lowest and finite, or -1.
  template <class Cost>
  int cheapest(const Cost& cost) const {
    int best = -1;
    double lowest = INFINITY;
    for (int bin = 0; bin < bins(); ++bin) {
      if (const double here = has_room(bin) ? cost(bin) : INFINITY; here < lowest) {
        lowest = here;
        best = bin;
      }
    }
    parallel::Interruptible::checkpoint(bins());
    return best;
  }

  void put_on_lightest(int item, double load) {
    put(cheapest([&](int bin) { return sums[bin]; }), item, load);
  }

  // Puts a copy of the item in the cheapest bin that lacks it, and returns that bin. An item's
  // copies must be put consecutively, since only a bin's last item is checked. If every bin with
  // room has the item, a full bin makes room by passing another item to the lightest of them.
  template <class Cost>
  int put_apart(int item, const Copies& copies, const Cost& cost) {
    const auto has_it = [&](int bin) { return !held[bin].empty() && held[bin].back() == item; };
    int bin = cheapest([&](int other) { return has_it(other) ? INFINITY : cost(other); });
    if (bin < 0) {
      const int roomy = cheapest([&](int other) { return sums[other]; });
      for (bin = 0; has_it(bin);) {
        ++bin;
      }
      std::vector<bool> there(copies.counts.size());
      for (const int32_t other : held[roomy]) {
        there[other] = true;
      }
      const auto moved = std::ranges::find_if(held[bin], [&](int other) { return !there[other]; });
      put(roomy, *moved, copies.sizes[*moved]);
      std::iter_swap(held[roomy].rbegin(), held[roomy].rbegin() + 1);
      sums[bin] -= copies.sizes[*moved];
      held[bin].erase(moved);
    }
    put(bin, item, copies.sizes[item]);
    return bin;
  }

  // Counts the copies, and sets the sums to those of an even split.
  Copies weigh(const Loads& loads) {
    Copies copies(loads, flat());
    const auto add = [&](double sum, int32_t item) { return sum + copies.sizes[item]; };
    for (int bin = 0; bin < bins(); ++bin) {
      sums[bin] = std::accumulate(held[bin].begin(), held[bin].end(), 0.0, add);
    }
    return copies;
  }

  // Whether some bin has an item twice.
  bool has_twins() const {
    return std::ranges::any_of(held, [](std::vector<int32_t> items) {
      std::ranges::sort(items);
      return std::ranges::adjacent_find(items) != items.end();
    });
  }

  double mean() const { return std::accumulate(sums.begin(), sums.end(), 0.0) / bins(); }
  double peak() const { return *std::max_element(sums.begin(), sums.end()); }

  std::vector<int32_t> flat() const {
    std::vector<int32_t> items;
    for (const auto& bin : held) {
      items.insert(items.end(), bin.begin(), bin.end());
    }
    return items;
  }
};

// EPLB's packing, with its order among ties: each copy, heaviest first, onto the lightest bin with
// room.
inline Packing pack_as_eplb(const Loads& loads, int slots, int bins) {
  std::vector<int> items = replicate(loads, slots, slots, 1);
  const Copies copies(loads, items);
  std::ranges::stable_sort(items, std::greater<>(), [&](int item) { return copies.sizes[item]; });
  Packing packing(bins, slots);
  for (const int item : items) {
    packing.put_on_lightest(item, copies.sizes[item]);
  }
  return packing;
}

// Like pack_as_eplb, but no bin gets an item twice.
inline Packing pack_apart(const Loads& loads, int slots, int bins) {
  const Copies copies(loads, replicate(loads, slots, bins, 1));
  Packing packing(bins, slots);
  for (const int item : heaviest_first(copies.sizes)) {
    for (int copy = 0; copy < copies.counts[item]; ++copy) {
      packing.put_apart(item, copies, [&](int bin) { return packing.sums[bin]; });
    }
  }
  return packing;
}

}  // namespace lotcast::balance
