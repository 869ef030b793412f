// What the shards of sharded rows have sent each other, and what every rank concludes from it.
#pragma once

#include <cstddef>

#include "sampling/shards/summary.h"

namespace lotcast::sampling {

// What a shard says once per call, before its rows' summaries.
struct ShardHeader {
  uint64_t digest;   // A hash of the whole call's settings, or 0 if the rank has refused the call.
  uint64_t entropy;  // Seeds this shard's noise if the call has no seed.
  int32_t begin;     // The shard's first id.
  int32_t columns;   // How many ids it holds, padding included.
  // The size of the next round, if this rank will start that without looking at these headers. A
  // rank that has refused the call takes part in it all the same.
  uint64_t next_bytes;
};

LOTCAST_HD size_t summary_bytes(int64_t tasks) {
  return sizeof(ShardHeader) + static_cast<size_t>(tasks) * sizeof(Summary);
}

LOTCAST_HD Summary& summary_after(ShardHeader* header, int64_t task) {
  return reinterpret_cast<Summary*>(header + 1)[task];
}

// Every shard's messages, one after another.
struct Messages {
  int shards = 0;
  const std::byte* summaries = nullptr;
  int64_t tasks = 0;
  const uint64_t* answers = nullptr;
  size_t answer_words = 0;  // From each shard.

  LOTCAST_HD const ShardHeader& header(int shard) const {
    return *reinterpret_cast<const ShardHeader*>(summaries + shard * summary_bytes(tasks));
  }
  LOTCAST_HD const Summary& summary(int shard, int64_t task) const {
    return reinterpret_cast<const Summary*>(&header(shard) + 1)[task];
  }
  LOTCAST_HD const uint64_t* answer(int shard, size_t offset) const {
    return answers + shard * answer_words + offset;
  }

  LOTCAST_HD int owner(uint32_t id) const {
    int shard = 0;
    while (id - header(shard).begin >= static_cast<uint32_t>(header(shard).columns)) {
      ++shard;
    }
    return shard;
  }

  LOTCAST_HD int64_t total_columns() const {
    int64_t total = 0;
    for (int shard = 0; shard < shards; ++shard) {
      total += header(shard).columns;
    }
    return total;
  }
  // Whether a shard ends past `total`, the sum of all the widths. If none does and no two overlap,
  // the shards tile the row with no gap.
  LOTCAST_HD bool passes(int shard, int64_t total) const {
    return header(shard).columns > 0 && header(shard).begin + header(shard).columns > total;
  }
  // An earlier shard that shares an id with this one, or -1.
  LOTCAST_HD int meets(int shard) const {
    const ShardHeader& a = header(shard);
    for (int other = 0; other < shard && a.columns > 0; ++other) {
      const ShardHeader& b = header(other);
      if (b.columns > 0 && a.begin < b.begin + b.columns && b.begin < a.begin + a.columns) {
        return other;
      }
    }
    return -1;
  }
};

// Room for the lists of a Merged.
struct Candidates {
  numerics::Key list[kSummaryLimit];
  numerics::Key front[kSummaryLimit];
};

// A row after the first round. Every rank works out the same one.
struct Merged {
  List list{};   // The first k tokens, if k is that small.
  List front{};  // The tokens that may still be drawn, in rank order.
  numerics::Key best = 0;
  numerics::Key raw_best = 0;
  Sieve sieve{};
  Status status = Status::nothing_to_draw;
  bool whole = false;  // Summaries cannot settle it, so the row itself is gathered.
  size_t words = 0;    // How many 64-bit words each shard sends about it in round 2.
  size_t offset = 0;   // Where its answers, or its logits, lie in their round.
};

}  // namespace lotcast::sampling
