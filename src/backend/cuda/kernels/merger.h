// A GPU's way to merge the shards' lists. sampling/shards/merger.h states the contract.
#pragma once

#include "backend/cuda/kernels/race.h"
#include "sampling/shards/merger.h"

namespace lotcast::cuda {

struct Merger {
  using ListTeam = Warp;

  LOTCAST_DEVICE Key* room() const { return state().scratch.keys; }

  LOTCAST_DEVICE Key race(const Scale& scale, const numerics::Noise& noise,
                          sampling::List list) const {
    sync_cta();
    return race_list(scale, noise, list);
  }

  // A key's index in the merged list is the number of higher keys in all the lists.
  template <class Lists>
  LOTCAST_DEVICE sampling::List merge(int shards, const Lists& list_of, int limit,
                                      Key* into) const {
    int size = 0;
    sync_cta();
    for (int shard = Cta::warp(); shard < shards; shard += Cta::warps()) {
      const sampling::List list = list_of(shard);
      parallel::share_out<Warp>(list.size, [&](int i) {
        int index = 0;
        for (int other = 0; other < shards && index < limit; ++other) {
          index += sampling::reaching(list_of(other), list.keys[i] + 1).size;
        }
        if (index < limit) {
          into[index] = list.keys[i];
          ++size;
        }
      });
    }
    return {into, Cta::sum(size)};
  }

  // Builds the front from its end: it races all the tokens, then those ranked before the winner,
  // and so on.
  template <class Lists, class Enter>
  LOTCAST_DEVICE sampling::List front(int shards, const Lists& list_of, Key floor,
                                      const Enter& enter, bool whole, Key* into) const {
    sampling::List left =
        sampling::reaching(merge(shards, list_of, shards * sampling::kSummaryLimit, room()), floor);
    Key* first = into + sampling::kSummaryLimit;
    while (left.size > 0) {
      if (first == into) {
        return {};
      }
      const Key winner = race_among(left, enter);
      *--first = winner;  // Every thread writes the same key, so no barrier is needed.
      left = whole ? sampling::reaching(left, winner + 1) : sampling::List{};
    }
    return {first, static_cast<int>(into + sampling::kSummaryLimit - first)};
  }
};
static_assert(sampling::ListMerger<Merger>);

}  // namespace lotcast::cuda
