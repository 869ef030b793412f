// What the merging of shards' summaries needs from a back end.
#pragma once

#include "sampling/shards/summary.h"

namespace lotcast::sampling {

// list_of(shard) is a shard's tokens in rank order, and enter(key) gives a token its score.
template <class M>
concept ListMerger = requires(M merger, int n, List (*list_of)(int), numerics::Runner (*enter)(Key),
                              Key floor, Key* into, Scale scale, numerics::Noise noise) {
  typename M::ListTeam;
  { merger.room() } -> std::same_as<Key*>;  // Space for the top tokens that a call reports.
  { merger.race(scale, noise, List()) } -> std::same_as<Key>;
  { merger.merge(n, list_of, /*limit=*/n, into) } -> std::same_as<List>;
  // The front (see draw.h) of all the lists from `floor` up, or unless `whole` only its last token.
  // It is empty if it would be longer than kSummaryLimit.
  { merger.front(n, list_of, floor, enter, /*whole=*/true, into) } -> std::same_as<List>;
};

}  // namespace lotcast::sampling
