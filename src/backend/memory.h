// What a sharded call has learned, kept by the sampler so that its memory is reused.
#pragma once

#include <map>
#include <vector>

#include "lotcast/mesh.h"
#include "parallel/exchange.h"
#include "sampling/shards/messages.h"

namespace lotcast::sampling {

struct ShardState {
  std::vector<const Logits::Piece*> pieces;
  parallel::Exchange summaries;
  parallel::Exchange answers;
  parallel::Exchange slices;
  sampling::Messages messages;
  std::vector<sampling::Merged> merged;
  std::vector<sampling::Candidates> candidates;
  std::vector<std::byte> whole_rows;
  std::map<int, int64_t> widest_slices;  // On a GPU, by the size of the group.

  size_t held_bytes() const {
    return summaries.held_bytes() + answers.held_bytes() + slices.held_bytes() +
           merged.capacity() * sizeof(sampling::Merged) +
           candidates.capacity() * sizeof(sampling::Candidates) + whole_rows.capacity();
  }
};

}  // namespace lotcast::sampling
