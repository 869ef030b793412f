// The host memory that a Sampler keeps from call to call, for its back end to work in.
#pragma once

#include <map>
#include <vector>

#include "parallel/exchange.h"
#include "parallel/workspace.h"
#include "sampling/shards/messages.h"

namespace lotcast::backend {

struct Memory {
  parallel::Workspace workspace;
  // The rest is for sharded calls: each round's messages, and what the rank concludes from them.
  parallel::Exchange summaries, answers, slices;
  sampling::Messages messages;
  std::vector<sampling::Merged> merged;
  std::vector<sampling::Candidates> candidates;
  std::vector<std::byte> whole_rows;  // Rows put back together from all their shards' slices.
  // For each group size, the most columns that any rank holds, or 0 if that is not yet known.
  // A GPU call must wait for the other ranks to learn it, so it is kept for later calls.
  std::map<int, int64_t> widest_slices;

  size_t held_bytes() const {
    return workspace.held_bytes() + summaries.held_bytes() + answers.held_bytes() +
           slices.held_bytes() + merged.capacity() * sizeof(sampling::Merged) +
           candidates.capacity() * sizeof(sampling::Candidates) + whole_rows.capacity();
  }
};

}  // namespace lotcast::backend
