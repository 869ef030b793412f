// Plans the rounds of a sharded call, for any back end. Each round is one all-gather.
//
//   1. Summaries. Each shard sends its top k, or else its front. This settles most rows.
//   2. Answers. Each shard sends its mass and count before each token that may still win, and what
//      logprobs need. Integer sums of these decide an open top-p or top-k.
//   3. Logits. A row is gathered whole if the first two cannot decide it, as when it needs a cut.
#pragma once

#include "sampling/call.h"
#include "sampling/shards/messages.h"

namespace lotcast::sampling {

// What the summaries leave undecided in a row with these filters.
struct Pending {
  bool open_k = false;   // Top-k is too large for a summary, so it needs the shards' counts.
  bool open_p = false;   // Top-p needs the shards' masses.
  bool gathers = false;  // Answers cannot decide it, so it needs round 3.
};

LOTCAST_HD Pending pending_for(const Filters& filters, bool draws, bool needs_kept_set) {
  if (filters.greedy() || !(draws || needs_kept_set)) {
    return {};
  }
  const bool open_k = filters.top_k > kSummaryLimit;
  const bool open_p =
      filters.top_p < 1 && !(lists(filters, kSummaryLimit) && filters.top_p_follows_top_k());
  return {open_k, open_p,
          total_needs_cut(filters, kSummaryLimit) || (needs_kept_set && (open_k || open_p))};
}

// The most that a call's options can ask of the later rounds, whatever its logits are.
struct Rounds {
  size_t answer_words = 0;  // From each shard, for each task.
  bool gathers = false;     // Some row's options may need round 3.
};

// `most_top` is the most top tokens that a row may ask for, or -1 if none has logprobs.
Rounds plan_rounds(const Call& call, int64_t most_top);

// The header of one of this process's shards, without its entropy and next_bytes.
ShardHeader header_of(const Call& call, int shard);

// Returns the width of a whole row. Throws unless every rank accepted the call, their headers'
// digests match, and their shards tile the row.
int64_t agreed_columns(const char* operation, const Messages& messages);

}  // namespace lotcast::sampling
