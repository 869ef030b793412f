// Swaps items between bins until the bins' sums are level.
#pragma once

#include "balance/placement/packing.h"

namespace lotcast::balance {

class Flattener {
 public:
  // Works on the bins [first, end). Only items with at most `most_copies` copies move, and never to
  // a bin that already has the item.
  Flattener(Packing& packing, const Copies& copies, int most_copies, int first, int end)
      : packing_(packing), first_(first), movable_(end - first) {
    for (int bin = first; bin < end; ++bin) {
      const std::vector<int32_t>& held = packing.held[bin];
      std::vector<Item>& items = movable_[bin - first];
      items.reserve(held.size());
      for (int slot = 0; slot < std::ssize(held); ++slot) {
        if (copies.counts[held[slot]] <= most_copies) {
          items.push_back({copies.sizes[held[slot]], slot, copies.counts[held[slot]] > 1});
        }
      }
      std::sort(items.begin(), items.end());
    }
  }

  // Pairs heavy bins with light ones, until no swap lowers the heavier by `worthwhile`.
  void level(double worthwhile) {
    const size_t bins = movable_.size();
    for (int pass = 0, swaps = 1; swaps > 0 && pass < 8; ++pass) {
      swaps = 0;
      const std::vector<int> order = heaviest_first({sums(), sums() + bins});
      for (size_t i = 0; i < bins / 2; ++i) {
        // Only a few partners from the light end are tried, which keeps a pass linear in the bins.
        for (size_t j = 0; j < 4 && i + j + 1 < bins - i; ++j) {
          Swap best = {worthwhile};
          search(order[i], order[bins - 1 - i - j], best);
          swaps += apply(best) ? 1 : 0;
        }
      }
    }
  }

  // Relieves the heaviest bin again and again, until it is within `limit` or no swap helps.
  void lower_peak(double limit) {
    const int bins = static_cast<int>(movable_.size());
    for (int swaps = 0; swaps < 8 * bins + 64; ++swaps) {
      const int heavy = static_cast<int>(std::max_element(sums(), sums() + bins) - sums());
      Swap best = {1e-9 * sums()[heavy]};
      for (int light = 0; light < bins && sums()[heavy] > limit; ++light) {
        search(heavy, light, best);
      }
      if (!apply(best)) {
        return;
      }
    }
  }

 private:
  struct Item {
    double size;
    int slot;
    bool replicated;

    bool operator<(const Item& other) const {
      return std::pair(size, slot) < std::pair(other.size, other.slot);
    }
  };

  struct Swap {
    double gain;  // How far the heavier of the two bins falls.
    int heavy = -1, light = -1;
    size_t given = 0, taken = 0;
  };

  double* sums() const { return packing_.sums.data() + first_; }

  bool can_move(const Item& item, int from, int to) const {
    return !item.replicated ||
           !packing_.holds(first_ + to, packing_.held[first_ + from][item.slot]);
  }

  // Updates `best` if a swap between these two bins beats it. The ideal swap moves half the gap
  // between their sums. Both lists are sorted, so one walk finds the swap nearest to that.
  void search(int heavy, int light, Swap& best) const {
    const double gap = sums()[heavy] - sums()[light];
    const std::vector<Item>& mine = movable_[heavy];
    const std::vector<Item>& theirs = movable_[light];
    size_t above = 0;
    for (size_t given = 0; given < mine.size() && gap / 2 > best.gain; ++given) {
      while (above < theirs.size() && theirs[above].size < mine[given].size - gap / 2) {
        ++above;
      }
      for (size_t taken = above - std::min<size_t>(above, 1);
           taken < std::min(above + 1, theirs.size()); ++taken) {
        const double moved = mine[given].size - theirs[taken].size;
        const double gain = std::min(moved, gap - moved);
        if (gain > best.gain && can_move(mine[given], heavy, light) &&
            can_move(theirs[taken], light, heavy)) {
          best = {gain, heavy, light, given, taken};
        }
      }
    }
    parallel::Interruptible::checkpoint(std::ssize(mine) + 1);
  }

  bool apply(const Swap& swap) {
    if (swap.heavy < 0) {
      return false;
    }
    Item& given = movable_[swap.heavy][swap.given];
    Item& taken = movable_[swap.light][swap.taken];
    sums()[swap.heavy] -= given.size - taken.size;
    sums()[swap.light] += given.size - taken.size;
    std::swap(packing_.held[first_ + swap.heavy][given.slot],
              packing_.held[first_ + swap.light][taken.slot]);
    std::swap(given.size, taken.size);
    std::swap(given.replicated, taken.replicated);
    for (const int bin : {swap.heavy, swap.light}) {
      std::sort(movable_[bin].begin(), movable_[bin].end());
    }
    return true;
  }

  Packing& packing_;
  int first_;
  std::vector<std::vector<Item>> movable_;  // For each bin, by rising size.
};

}  // namespace lotcast::balance
