// A row as the kernels see it: borrowed logits, cut into blocks, behind a mask and patches.
#pragma once

#include <cstdint>

#include "sampling/blocks.h"
#include "sampling/edits.h"

namespace lotcast::cpu {

using arrays::Numbers;
using numerics::kBlockSize;
using sampling::Edits;
using sampling::Slice;

// Per-block arrays are padded to whole groups of this many blocks, so loops need no scalar tail.
inline constexpr int kBlockGroup = 64;

inline int padded_blocks(int blocks) {
  return (blocks + kBlockGroup - 1) / kBlockGroup * kBlockGroup;
}

// The tokens that bias or a penalty changes, in id order.
struct Patches {
  uint64_t* bits = nullptr;     // Per block, a bit for each token that is patched.
  uint64_t* allowed = nullptr;  // Per block, a bit for each token that the masks allow.
  uint32_t* first = nullptr;    // Per block, its first patch's index. The total comes last.
  float* values = nullptr;
  int32_t* ids = nullptr;
  uint32_t* seen = nullptr;  // Twice the count after the prompt, plus 1 if in the history at all.
};

inline uint64_t token_bit(int32_t id) {
  return uint64_t{1} << (static_cast<uint32_t>(id) % kBlockSize);
}

struct RowView : sampling::Blocks {
  float* maxima = nullptr;    // Per block, the highest edited logit. Padded with -inf.
  uint64_t* shown = nullptr;  // Per block, a bit per allowed, unpatched token. Null if unedited.
  Patches patches;            // Its pointers are null if no token is patched.

  RowView(const Slice& slice, float* maxima) : Blocks(slice), maxima(maxima) {}

  // The index of a patched token in the arrays of `patches`.
  [[gnu::always_inline]] uint32_t patch_of(int32_t id) const {
    const uint64_t earlier = patches.bits[block_of(id)] & (token_bit(id) - 1);
    return patches.first[block_of(id)] + static_cast<uint32_t>(__builtin_popcountll(earlier));
  }

  float logit(int32_t id) const {
    if (shown == nullptr || (shown[block_of(id)] & token_bit(id)) != 0) {
      return slice.at(id);
    }
    const bool patched =
        patches.bits != nullptr && (patches.bits[block_of(id)] & token_bit(id)) != 0;
    return patched ? patches.values[patch_of(id)] : -numerics::kInfinity;
  }
};

// Blocks [begin, end).
struct BlockRange {
  int begin;
  int end;
};

}  // namespace lotcast::cpu
