// What a call's rows may need room for, known before any of them is read.
#pragma once

#include <cstdint>

namespace lotcast::sampling {

struct ScratchNeeds {
  int64_t width = 0;      // The number of ids in the widest slice.
  int64_t patches = 0;    // The most bias and history entries in a row.
  int64_t ranked = 0;     // The most top logprobs in a row.
  int64_t top_k = 0;      // The largest k of any row.
  int64_t drafts = 0;     // The number of drafts in a row.
  int64_t shards = 0;     // The number of shards in a sharded row.
  bool masks = false;     // The call has `allowed` or `allowed_ids`.
  bool tabled = false;    // Its penalties read `output_counts` or `prompt_mask`.
  bool cuts = false;      // Some row's exact kept set is needed.
  bool residual = false;  // Rejection sampling needs a whole row of probabilities.
  bool joins = false;     // A row's shards are copied into one array.
};

}  // namespace lotcast::sampling
