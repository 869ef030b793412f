// One CTA's working arrays for a row.
#pragma once

#include <algorithm>

#include "backend/cuda/launch.h"
#include "parallel/arena.h"
#include "sampling/blocks.h"
#include "sampling/cdf.h"
#include "sampling/scratch_needs.h"
#include "sampling/shards/summary.h"

namespace lotcast::cuda {

// The largest top-k that is made into a sorted list, and the room for sorting its candidates.
inline constexpr int kListLimit = 512;
inline constexpr int kSortLimit = 1024;

// A CTA looks at this many blocks at a time, so the arrays that it looks in are padded to a
// multiple.
inline constexpr int kBlocksAtOnce = 8 * kThreads;

// A thread takes this many words of a bitmap at a time.
inline constexpr int kWordsAtOnce = 16;

LOTCAST_HD int padded(int blocks) {
  return (blocks + kBlocksAtOnce - 1) & -kBlocksAtOnce;
}

struct Scratch {
  float* maxima;      // Per block of 64 ids, as are the next three.
  float* raw_maxima;  // Of the unedited row.
  float* lucks;       // See kernels/race.h.
  uint16_t* queue;    // The blocks that a pass opens.
  numerics::Key* keys;
  int key_capacity;
  uint32_t* shown;        // Per 32 ids: the mask,
  uint32_t* patched;      // the ids that bias or a penalty changes,
  uint32_t* first_patch;  // and how many patches come before them.
  float* patch_values;
  uint32_t* seen;      // Per patch: its count in the history, as `penalised` takes it.
  int32_t* patch_ids;  // Per patch, if tables say which tokens are patched.
  double* chunk_sums;  // Per chunk of a row of probabilities.
  int32_t* path;       // The draft tokens that lead to the current node.
  size_t bytes;

  // With null memory, this only counts the bytes.
  LOTCAST_HD Scratch(const sampling::ScratchNeeds& needs, std::byte* memory) {
    parallel::Arena arena(memory);
    const int blocks = sampling::Blocks::room_for(needs.width);
    const bool patches = needs.patches > 0;
    const bool edits = needs.masks || patches;
    const int64_t most_patches =
        patches ? numerics::smaller(needs.patches + needs.drafts, needs.width) : 0;
    key_capacity = static_cast<int>(
        std::max({int64_t{kSortLimit}, needs.ranked, needs.shards * sampling::kSummaryLimit}));
    arena.take_each(padded(blocks), maxima, lucks);
    arena.take(raw_maxima, edits ? padded(blocks) : 0);
    arena.take(queue, blocks);
    arena.take(keys, key_capacity);
    arena.take(shown, edits ? 2 * blocks : 0);
    arena.take_each(patches ? 2 * blocks + kWordsAtOnce : 0, patched, first_patch);
    arena.take_each(most_patches, patch_values, seen);
    arena.take(patch_ids, needs.tabled ? most_patches : 0);
    arena.take(chunk_sums, needs.residual ? sampling::chunks_of(static_cast<int>(needs.width)) : 0);
    arena.take(path, needs.drafts);
    bytes = arena.bytes();
  }
};

}  // namespace lotcast::cuda
