// What one shard of a row tells the others.
#pragma once

#include "numerics/race.h"
#include "sampling/sieve.h"

namespace lotcast::sampling {

inline constexpr int kSummaryLimit = 64;

// Its size is fixed, so that shards which disagree about the request can still exchange it.
struct Summary {
  // In rank order: the shard's first k tokens, or else its front. Its best token is always first.
  Key keys[kSummaryLimit];
  float raw[kSummaryLimit];  // The same tokens' incoming logits.
  Key raw_best;              // 0 if there is none.
  uint64_t digest;           // A hash of the row's options.
  int32_t size;
  Status status;
  int32_t overflowed;  // The front had more tokens than fit.
  float given;         // The logit of RowTask::given, if this shard holds it.
};

// Lists the top k or the front of `row`, which is one shard. A call with no draw needs no front.
template <class Team, LocalRow Row>
LOTCAST_HD void summarise(Row& row, const Filters& filters, bool draws,
                          const numerics::Noise& noise, Summary& out) {
  const bool writes = Team::index() == 0;
  if (!filters.greedy() && lists(filters, kSummaryLimit)) {
    const List list = row.top(filters.top_k);
    parallel::share_out<Team>(list.size, [&](int i) { out.keys[i] = list.keys[i]; });
    if (writes) {
      out.size = list.size;
    }
    return;
  }
  // The whole row's maximum is no lower than this shard's, so neither is its min-p floor.
  const Key best = row.best();
  const Scale scale = filters.draw_scale(numerics::logit_of(best));
  Key floor = filters.greedy() || !draws ? best : filters.min_p_floor(scale.max);
  int size = 0;
  for (; floor <= best && size < kSummaryLimit; ++size) {
    const Key winner = floor == best ? best : row.race(scale, noise, floor);
    floor = filters.any() || winner == best ? winner + 1 : best;
    if (writes) {
      out.keys[kSummaryLimit - 1 - size] = winner;
    }
  }
  if (writes) {
    for (int i = 1; i < size; ++i) {
      out.keys[i] = out.keys[kSummaryLimit - size + i];
    }
    out.keys[0] = best;
    out.size = size;
    out.overflowed = floor <= best ? 1 : 0;
  }
}

}  // namespace lotcast::sampling
