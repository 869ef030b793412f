// What one part of a row tells the others, and how those summaries merge.
#pragma once

#include "rules/race.h"
#include "select/sieve.h"

namespace lotcast::select {

inline constexpr int kSummaryLimit = 64;

// Its size is fixed, so that parts which disagree about the request can still exchange it.
struct Summary {
  // In rank order: the part's first k tokens, or else its front. Never without its best token.
  Key keys[kSummaryLimit];
  float raw[kSummaryLimit];  // The same tokens' incoming logits.
  Key raw_best;              // 0 if there is none.
  uint64_t request;          // A digest of the row's options.
  int32_t size;
  Status status;
  int32_t overflowed;  // The front had more tokens than fit.
  int32_t unused;
};

// `row` is one part. With no noise, the call draws nothing and needs no front.
template <class Row>
LOTCAST_SHARED void summarise(Row& row, const Plan& plan, const rules::Noise* noise, Summary& out) {
  const Key best = row.best();
  if (!plan.greedy() && lists(plan, kSummaryLimit)) {
    const List list = row.top(plan.top_k);
    for (out.size = 0; out.size < list.size; ++out.size) {
      out.keys[out.size] = list.keys[out.size];
    }
    return;
  }
  // The whole row's maximum is no lower than this part's, so neither is its min-p floor.
  const Scale scale = plan.draw_scale(rules::logit_of(best));
  const bool filtered = plan.top_k != 0 || plan.top_p < 1.0F || plan.min_p > 0.0F;
  Key floor = plan.greedy() || noise == nullptr ? best : plan.min_p_floor(scale.max);
  Key front[kSummaryLimit];
  int size = 0;
  while (floor <= best && size < kSummaryLimit) {
    front[size] = floor == best ? best : row.race(scale, *noise, floor);
    floor = filtered || front[size] == best ? front[size] + 1 : best;
    ++size;
  }
  out.overflowed = floor <= best ? 1 : 0;
  for (out.size = 0; out.size < size; ++out.size) {
    out.keys[out.size] = front[size - 1 - out.size];
  }
  out.keys[0] = best;
}

// Merges two lists in rank order into the first, keeping at most `limit`. Returns the new size.
LOTCAST_SHARED int merge_into(Key* into, int size, List from, int limit) {
  const int merged = rules::smaller(size + from.size, limit);
  for (int place = size + from.size - 1; from.size > 0; --place) {
    const bool mine = size > 0 && into[size - 1] < from.keys[from.size - 1];
    const Key last = mine ? into[--size] : from.keys[--from.size];
    if (place < limit) {
      into[place] = last;
    }
  }
  return merged;
}

// Keeps the tokens from `floor` up that beat all those ranked before them. Returns how many.
template <class Enter>
LOTCAST_SHARED int keep_front(Key* keys, int size, Key floor, const Enter& enter) {
  int kept = 0;
  rules::Runner leader{};
  for (int i = 0; i < size && keys[i] >= floor; ++i) {
    const rules::Runner runner = enter(keys[i]);
    if (kept == 0 || rules::beats(runner, leader)) {
      leader = runner;
      keys[kept++] = keys[i];
    }
  }
  return kept;
}

}  // namespace lotcast::select
