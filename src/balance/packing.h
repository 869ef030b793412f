// Puts items into bins of equal room: experts on ranks, or groups on nodes.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace lotcast::balance {

using Loads = std::vector<double>;

// Indices by falling value, the lower index first among equals.
inline std::vector<int> heaviest_first(const Loads& values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return values[a] > values[b]; });
  return order;
}

// Gives each spare slot to the expert with the most load / copies^power, up to `most` copies.
inline std::vector<int> count_copies(const Loads& loads, int slots, int most, double power) {
  std::vector<int> copies(loads.size(), 1);
  Loads claims = loads;
  for (int spare = slots - static_cast<int>(loads.size()); spare > 0; --spare) {
    const auto expert = std::max_element(claims.begin(), claims.end()) - claims.begin();
    ++copies[expert];
    claims[expert] = copies[expert] < most ? loads[expert] / std::pow(copies[expert], power) : -1;
  }
  return copies;
}

struct Packing {
  size_t room;
  std::vector<std::vector<int32_t>> held;
  Loads sums;

  Packing(int bins, int items) : room(items / bins), held(bins), sums(bins) {}

  int bins() const { return static_cast<int>(held.size()); }
  bool has_room(int bin) const { return held[bin].size() < room; }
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
    return best;
  }

  void put_on_lightest(int item, double load) {
    put(cheapest([&](int bin) { return sums[bin]; }), item, load);
  }

  // Swaps movable items between the bins [first, end), each time the pair that best evens out a
  // bin with another, until no swap narrows a gap by `worthwhile`.
  template <class Movable>
  void even_out(const Loads& loads, const Movable& movable, int first, int end, double worthwhile) {
    for (int pass = 0, swaps = 1; swaps > 0 && pass < 8; ++pass) {
      swaps = 0;
      Loads part(sums.begin() + first, sums.begin() + end);
      const std::vector<int> order = heaviest_first(part);
      for (size_t i = 0; i < order.size() / 2; ++i) {
        // A few partners from the far end, which keeps a pass linear in the bins.
        for (size_t j = 0; j < 4 && i + j + 1 < order.size() - i; ++j) {
          const int heavy = first + order[i];
          const int light = first + order[order.size() - 1 - i - j];
          swaps += swap_best(loads, movable, heavy, light, worthwhile) ? 1 : 0;
        }
      }
    }
  }

  std::vector<int32_t> flat() const {
    std::vector<int32_t> items;
    for (const auto& bin : held) {
      items.insert(items.end(), bin.begin(), bin.end());
    }
    return items;
  }

 private:
  template <class Movable>
  bool swap_best(const Loads& loads, const Movable& movable, int a, int b, double worthwhile) {
    const double gap = sums[a] - sums[b];
    double best = std::abs(gap) - worthwhile;
    std::pair<int32_t*, int32_t*> chosen{};
    for (int32_t& mine : held[a]) {
      for (size_t i = 0; best > 0 && movable(mine) && i < held[b].size(); ++i) {
        const double left = std::abs(gap - 2 * (loads[mine] - loads[held[b][i]]));
        if (left < best && movable(held[b][i])) {
          best = left;
          chosen = {&mine, &held[b][i]};
        }
      }
    }
    if (chosen.first == nullptr) {
      return false;
    }
    const double moved = loads[*chosen.first] - loads[*chosen.second];
    sums[a] -= moved;
    sums[b] += moved;
    std::swap(*chosen.first, *chosen.second);
    return true;
  }
};

// Each copy, heaviest first, onto the lightest bin with room. This is EPLB's packing.
inline Packing pack_greedily(Loads loads, const std::vector<int>& copies, int bins) {
  Packing packing(bins, std::accumulate(copies.begin(), copies.end(), 0));
  std::transform(loads.begin(), loads.end(), copies.begin(), loads.begin(), std::divides<>());
  for (const int item : heaviest_first(loads)) {
    for (int copy = 0; copy < copies[item]; ++copy) {
      packing.put_on_lightest(item, loads[item]);
    }
  }
  return packing;
}

}  // namespace lotcast::balance
