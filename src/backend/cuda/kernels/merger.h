// A GPU's Merger, as sampling/shards/steps.h describes it.
#pragma once

#include "backend/cuda/kernels/race.h"

namespace lotcast::cuda {

struct Merger {
  using ListTeam = Warp;

  LOTCAST_DEVICE Key* room() const { return state().scratch.keys; }

  LOTCAST_DEVICE Key race(const Scale& scale, const rules::Noise& noise, select::List list) const {
    return race_list(scale, noise, list);
  }

  // A key's place is the number of higher ones in all the lists.
  template <class Lists>
  LOTCAST_DEVICE select::List merge(int parts, const Lists& list_of, int limit, Key* into) const {
    int size = 0;
    sync_block();
    for (int part = Block::warp(); part < parts; part += Block::warps()) {
      const select::List list = list_of(part);
      rules::share_out<Warp>(list.size, [&](int i) {
        int place = 0;
        for (int other = 0; other < parts && place < limit; ++other) {
          place += select::reaching(list_of(other), list.keys[i] + 1).size;
        }
        if (place < limit) {
          into[place] = list.keys[i];
          ++size;
        }
      });
    }
    return {into, Block::sum(size)};
  }

  // Each token of the front wins the race among those ranked before the next.
  template <class Lists, class Enter>
  LOTCAST_DEVICE select::List front(int parts, const Lists& list_of, Key floor, const Enter& enter,
                                    bool whole, Key* into) const {
    select::List left =
        select::reaching(merge(parts, list_of, parts * select::kSummaryLimit, room()), floor);
    Key* first = into + select::kSummaryLimit;
    while (left.size > 0) {
      if (first == into) {
        return {};
      }
      const Key winner = race_among(left, enter);
      *--first = winner;  // As in find_candidates, every thread writes it.
      left = whole ? select::reaching(left, winner + 1) : select::List{};
    }
    return {first, static_cast<int>(into + select::kSummaryLimit - first)};
  }
};

}  // namespace lotcast::cuda
