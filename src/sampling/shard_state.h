// What a sharded call has learned, kept by the sampler so that its memory is reused.
#pragma once

#include <vector>

#include "mesh/exchange.h"
#include "select/summary.h"

namespace lotcast::sampling {

// What a part says once per call, before its rows' summaries.
struct PartHeader {
  uint64_t request;  // A digest of the options that are not per row.
  uint64_t entropy;
  int32_t begin;    // Its first id,
  int32_t columns;  // and how many it holds, padding included.
  int32_t refused;  // Its rank found a bad argument, and has sent nothing else.
  int32_t unused;
};

// A row after the first round. Every rank works out the same one.
struct Merged {
  rules::Key list[select::kSummaryLimit]{};   // The first k tokens, if k is that small.
  rules::Key front[select::kSummaryLimit]{};  // The tokens that may still be drawn, in rank order.
  int list_size = 0;
  int front_size = 0;
  rules::Key best = 0;
  rules::Key raw_best = 0;
  select::Sieve sieve{};
  Status status = Status::ok;
  bool whole = false;  // Summaries cannot settle it, so the row itself is gathered.
  size_t words = 0;    // How much each part answers about it.
  size_t place = 0;    // Where its answers, or its logits, lie in their round.
};

struct ShardState {
  mesh::Exchange summaries;
  mesh::Exchange answers;
  mesh::Exchange slices;
  std::vector<Merged> merged;
  std::vector<PartHeader> parts;  // In the order of the exchange.
  std::vector<std::byte> whole_rows;

  const select::Summary& summary(int part, int64_t task) const {
    return reinterpret_cast<const select::Summary*>(summaries.incoming<PartHeader>(part) + 1)[task];
  }
  int owner(uint32_t id) const {
    int part = 0;
    while (id - parts[part].begin >= static_cast<uint32_t>(parts[part].columns)) {
      ++part;
    }
    return part;
  }
  size_t held_bytes() const {
    return summaries.held_bytes() + answers.held_bytes() + slices.held_bytes() +
           merged.capacity() * sizeof(Merged) + whole_rows.capacity();
  }
};

}  // namespace lotcast::sampling
