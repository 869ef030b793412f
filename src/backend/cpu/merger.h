// The CPU's way to merge the shards' lists. sampling/shards/merger.h states the contract.
#pragma once

#include "backend/cpu/scratch.h"
#include "sampling/shards/merger.h"

namespace lotcast::cpu {

// Merges two lists in rank order into the first, keeping at most `limit`. Returns the new size.
inline int merge_into(Key* into, int size, sampling::List from, int limit) {
  const int merged = numerics::smaller(size + from.size, limit);
  for (int index = size + from.size - 1; from.size > 0; --index) {
    const bool mine = size > 0 && into[size - 1] < from.keys[from.size - 1];
    const Key last = mine ? into[--size] : from.keys[--from.size];
    if (index < limit) {
      into[index] = last;
    }
  }
  return merged;
}

// Reduces `keys` to its front: the tokens from `floor` up that beat all those ranked before them.
// Returns the new size.
template <class Enter>
int keep_front(Key* keys, int size, Key floor, const Enter& enter) {
  int kept = 0;
  numerics::Runner leader{};
  for (int i = 0; i < size && keys[i] >= floor; ++i) {
    const numerics::Runner runner = enter(keys[i]);
    if (kept == 0 || numerics::beats(runner, leader)) {
      leader = runner;
      keys[kept++] = keys[i];
    }
  }
  return kept;
}

struct Merger {
  using ListTeam = parallel::Solo;

  const Worker& worker;

  Key* room() const { return worker.scratch.keys; }

  Key race(const Scale& scale, const numerics::Noise& noise, sampling::List list) const {
    return worker.kernels.race_list(scale, noise, list);
  }

  template <class Lists>
  sampling::List merge(int shards, const Lists& list_of, int limit, Key* into) const {
    int size = 0;
    for (int shard = 0; shard < shards; ++shard) {
      size = merge_into(into, size, list_of(shard), limit);
    }
    return {into, size};
  }

  template <class Lists, class Enter>
  sampling::List front(int shards, const Lists& list_of, Key floor, const Enter& enter, bool whole,
                       Key* into) const {
    Key keys[2 * sampling::kSummaryLimit];
    int size = 0;
    for (int shard = 0; shard < shards; ++shard) {
      size =
          keep_front(keys, merge_into(keys, size, list_of(shard), std::size(keys)), floor, enter);
      if (size > sampling::kSummaryLimit) {
        return {};
      }
    }
    const int kept = whole ? size : 1;
    std::copy_n(keys + size - kept, kept, into);
    return {into, kept};
  }
};
static_assert(sampling::ListMerger<Merger>);

}  // namespace lotcast::cpu
