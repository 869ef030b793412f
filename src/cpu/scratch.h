// One thread's working memory. It is sized from the request before any work begins, so no pass
// allocates, whatever the logits turn out to be.
#pragma once

#include <algorithm>
#include <cstddef>

#include "cpu/kernels.h"
#include "select/cdf.h"

namespace lotcast::cpu {

struct ScratchNeeds {
  int64_t width = 0;    // Of the widest slice.
  int64_t patches = 0;  // The most bias and history entries in a row.
  int64_t ranked = 0;   // The most top logprobs in a row.
  int64_t drafts = 0;
  bool masks = false;
  bool cuts = false;
  bool residual = false;  // Rejection sampling needs a whole row of probabilities.
};

struct Scratch {
  float* maxima = nullptr;
  float* raw_maxima = nullptr;
  BlockNoise noise{};
  uint64_t* shown = nullptr;
  Patches patches;
  Key* keys = nullptr;
  int narrow_capacity = 0;
  float* narrow_logits = nullptr;
  float* narrow_maxima = nullptr;
  int32_t* narrow_ids = nullptr;
  double* chunk_sums = nullptr;
  float* residual = nullptr;
  int32_t* path = nullptr;
  size_t bytes = 0;

  static constexpr size_t kAlignment = 64;

  // With null memory, this only counts the bytes.
  Scratch(const ScratchNeeds& needs, std::byte* memory) : memory_(memory) {
    // An unaligned slice touches up to three more blocks; `patches.first` has one entry past them.
    const int64_t blocks = padded_blocks(static_cast<int>(needs.width / kBlockSize + 4));
    take(maxima, blocks);
    take(noise.bounds, blocks);
    take(noise.leads, blocks);
    take(keys, std::max<int64_t>(kListLimit, std::min(needs.ranked, needs.width)) + kBlockSize);
    take(chunk_sums, select::chunks_of(static_cast<int>(needs.width)));
    take(path, needs.drafts);
    if (needs.masks || needs.patches > 0) {
      take(raw_maxima, blocks);
      take(shown, blocks);
    }
    if (needs.patches > 0) {
      const int64_t count = std::min(needs.patches + needs.drafts, needs.width) + kBlockSize;
      take(patches.bits, blocks);
      take(patches.first, blocks);
      take(patches.values, count);
      take(patches.ids, count);
      take(patches.seen, count);
    }
    if (needs.cuts || needs.ranked > kListLimit) {
      const int64_t wanted = std::max({int64_t{4096}, needs.width / 8, needs.ranked});
      narrow_capacity = static_cast<int>(std::min(wanted, needs.width));
      take(narrow_logits, narrow_capacity + kBlockSize);
      take(narrow_ids, narrow_capacity + kBlockSize);
      take(narrow_maxima, padded_blocks(narrow_capacity / kBlockSize + 1));
    }
    take(residual, needs.residual ? needs.width : 0);
  }

 private:
  template <class T>
  void take(T*& array, int64_t count) {
    array = memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + bytes);
    bytes += (static_cast<size_t>(count) * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
  }

  std::byte* memory_;
};

// What a row is worked on with.
struct Worker {
  const Kernels& kernels;
  const Scratch& scratch;
  int threads;  // How many may share this one row.
};

}  // namespace lotcast::cpu
