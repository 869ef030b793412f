// One thread's working memory. It is sized from the request before any work begins, so no pass
// allocates, whatever the logits turn out to be.
#pragma once

#include <algorithm>
#include <cstddef>

#include "backend/cpu/kernels.h"
#include "parallel/arena.h"
#include "parallel/workspace.h"
#include "sampling/cdf.h"
#include "sampling/scratch_needs.h"

namespace lotcast::cpu {

using sampling::ScratchNeeds;

struct Scratch {
  float* maxima = nullptr;
  float* raw_maxima = nullptr;  // The block maxima of the unedited logits.
  BlockNoise noise{};
  uint64_t* shown = nullptr;
  Patches patches;
  Key* keys = nullptr;
  Key* spare_keys = nullptr;
  int narrow_capacity = 0;  // The most tokens in the short row that Row::narrowed makes.
  float* narrow_logits = nullptr;
  float* narrow_maxima = nullptr;
  int32_t* narrow_ids = nullptr;
  double* chunk_sums = nullptr;
  float* residual = nullptr;
  float* joined = nullptr;  // A row's shards, copied end to end.
  int32_t* path = nullptr;  // The draft tokens that lead to the current node.
  size_t bytes = 0;

  // With null memory, this only counts the bytes.
  Scratch(const ScratchNeeds& needs, std::byte* memory) {
    parallel::Arena arena(memory, parallel::Workspace::kAlignment);
    const int64_t blocks = padded_blocks(RowView::room_for(needs.width));
    arena.take_each(blocks, maxima, noise.bounds, noise.leads);
    arena.take(keys,
               std::max<int64_t>(kListLimit, std::min(needs.ranked, needs.width)) + kBlockSize);
    arena.take(spare_keys, needs.ranked > kListLimit ? std::min(needs.ranked, needs.width) : 0);
    arena.take(chunk_sums, sampling::chunks_of(static_cast<int>(needs.width)));
    arena.take(path, needs.drafts);
    if (needs.masks || needs.patches > 0) {
      arena.take_each(blocks, raw_maxima, shown);
    }
    if (needs.patches > 0) {
      const int64_t count = std::min(needs.patches + needs.drafts, needs.width) + kBlockSize;
      arena.take_each(blocks, patches.bits, patches.allowed, patches.first);
      arena.take_each(count, patches.values, patches.ids, patches.seen);
    }
    if (needs.cuts || std::max(needs.ranked, needs.top_k) > kListLimit) {
      const int64_t wanted = std::max({int64_t{4096}, needs.width / 8, needs.ranked});
      narrow_capacity = static_cast<int>(std::min(wanted, needs.width));
      arena.take_each(narrow_capacity + kBlockSize, narrow_logits, narrow_ids);
      arena.take(narrow_maxima, padded_blocks(narrow_capacity / kBlockSize + 1));
    }
    arena.take(residual, needs.residual ? needs.width : 0);
    arena.take(joined, needs.joins ? needs.width : 0);
    bytes = arena.bytes();
  }
};

// The kernels, memory and threads that are available for one row.
struct Worker {
  const Kernels& kernels;
  const Scratch& scratch;
  int threads;  // How many threads may share the row's passes.
};

}  // namespace lotcast::cpu
