// A row as the kernels see it: borrowed logits, cut into blocks, behind a mask and patches.
#pragma once

#include <cstdint>

#include "lotcast/view.h"
#include "rules/noise.h"
#include "rules/penalty.h"

namespace lotcast::cpu {

using rules::kBlockSize;

// The logits of ids [begin, end). `data` points at the first of them.
struct Slice {
  const void* data = nullptr;
  DType dtype = DType::float32;
  int32_t begin = 0;
  int32_t end = 0;

  float at(int32_t id) const {
    if (dtype == DType::float32) {
      return static_cast<const float*>(data)[id - begin];
    }
    const uint16_t bits = static_cast<const uint16_t*>(data)[id - begin];
    return dtype == DType::bfloat16 ? rules::widen_bfloat(bits) : rules::widen_half(bits);
  }
};

// A run of 32- or 64-bit numbers.
struct Numbers {
  const void* data = nullptr;
  bool wide = false;
  int64_t size = 0;
  int64_t stride = 1;

  int32_t id(int64_t i) const {
    return wide ? static_cast<int32_t>(static_cast<const int64_t*>(data)[i * stride])
                : static_cast<const int32_t*>(data)[i * stride];
  }
  float real(int64_t i) const {
    return wide ? static_cast<float>(static_cast<const double*>(data)[i * stride])
                : static_cast<const float*>(data)[i * stride];
  }
};

// What a request changes in a row. Ids outside the slice are passed over.
struct Edits {
  bool masked = false;
  const uint32_t* allowed = nullptr;
  int64_t allowed_words = 0;
  Numbers bias_ids;
  Numbers bias_values;
  Numbers history;  // This and `drafts` are empty if no penalty is on.
  int64_t prompt_length = 0;
  Numbers drafts;  // They continue the history.
  rules::Penalties penalties;

  bool patches() const { return bias_ids.size + history.size + drafts.size > 0; }
  bool any() const { return masked || patches(); }
};

// Arrays of one entry per block are padded to whole groups of this many, for whole vectors.
inline constexpr int kBlockGroup = 64;

inline int padded_blocks(int blocks) {
  return (blocks + kBlockGroup - 1) / kBlockGroup * kBlockGroup;
}

// The tokens that bias or a penalty changes, in id order.
struct Patches {
  uint64_t* bits = nullptr;   // Per block, which slots are patched.
  uint32_t* first = nullptr;  // Per block, the index of its first patch; then the number of them.
  float* values = nullptr;
  int32_t* ids = nullptr;
  uint32_t* seen = nullptr;  // Twice the count after the prompt, plus 1 if in the history at all.
};

struct RowView {
  Slice slice;
  // The first id of block 0. Blocks go by global id, in the pairs that share a Philox counter.
  int32_t origin = 0;
  int32_t blocks = 0;
  float* maxima = nullptr;    // Of the edited logits, padded with -inf.
  uint64_t* shown = nullptr;  // Per block, the slots that are allowed and not patched. Null: all.
  Patches patches;            // Null members: none.

  RowView(const Slice& slice, float* maxima)
      : slice(slice),
        origin(slice.begin / (2 * kBlockSize) * (2 * kBlockSize)),
        blocks((slice.end - origin + kBlockSize - 1) / kBlockSize),
        maxima(maxima) {}

  int32_t first_id(int block) const { return origin + block * kBlockSize; }
  int block_of(int32_t id) const { return (id - origin) / kBlockSize; }
};

// Blocks [begin, end).
struct BlockRange {
  int begin;
  int end;
};

}  // namespace lotcast::cpu
