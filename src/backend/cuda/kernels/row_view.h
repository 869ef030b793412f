// A row as the passes see it. Its description is in shared memory, so that a pass can be an
// out-of-line function and still take no argument on the stack.
#pragma once

#include "backend/cuda/kernels/octet.h"
#include "backend/cuda/kernels/teams.h"
#include "backend/cuda/sampling_kernels.h"
#include "backend/cuda/scratch.h"
#include "sampling/blocks.h"
#include "sampling/request.h"

namespace lotcast::cuda {

using numerics::kBlockSize;
using numerics::Key;
using numerics::kInfinity;
using numerics::Mass;
using numerics::Scale;

// The blocks that a slice touches, of which those in [whole_begin, whole_end) can be read with
// 16-byte loads.
struct Layout : sampling::Blocks {
  int whole_begin, whole_end;

  LOTCAST_DEVICE explicit Layout(const sampling::Slice& slice)
      : Blocks(slice),
        whole_begin(block_of(slice.begin + kBlockSize - 1)),
        whole_end(is_aligned(slice) ? block_of(slice.end) : 0) {}

  LOTCAST_DEVICE bool is_whole(int block) const {
    return block >= whole_begin && block < whole_end;
  }
  LOTCAST_DEVICE bool is_wide() const { return slice.dtype == DType::float32; }
  LOTCAST_DEVICE const char* address(int32_t id) const {
    return static_cast<const char*>(slice.data) +
           (static_cast<uint32_t>(id - slice.begin) << (is_wide() ? 2 : 1));
  }
  LOTCAST_DEVICE int word_of(int32_t id) const { return (id - origin) >> 5; }
};

struct RowView : Layout {
  float* maxima;
  bool edited = false;
  bool patched = false;
};

// The header of shared memory in a row's kernel. `partials` must be first, where teams.h finds it.
struct RowState {
  static constexpr int kGroups = 128;
  static constexpr int kShortList = 256;

  Partials partials;
  // The scan writes each warp's maximum here. Floats in this struct's arrays are to_ordered.
  uint32_t peaks[kLargestCluster * kWarps];
  WarpRoom weights, favourites;  // race.h uses these, and top.h the next three.
  alignas(16) uint32_t groups[kGroups];
  Key short_list[kShortList];
  uint32_t threshold;
  // The lengths of the scratch's queue of blocks, and of its list of keys.
  uint32_t queued, listed;
  // The last list that was made, if it began with the first token of `leaders_of`.
  const RowView* leaders_of;
  sampling::List leaders;

  Scratch scratch;
  sampling::RowTask task;
  bool admitted;  // Whether the row's numbers are in range.
  sampling::Edits edits;
  RowView view;
  RowView raw_view;
};
static_assert(sizeof(RowState) <= kHeaderBytes);

LOTCAST_DEVICE RowState& state() {
  return *reinterpret_cast<RowState*>(shared_memory());
}

LOTCAST_DEVICE int64_t job_of(const RowWork& work) {
  return work.first_job + cluster_index();
}

// A kernel must call this if it uses state().scratch before it has read a row.
LOTCAST_DEVICE void lay_out_scratch(const RowWork& work) {
  if (thread_index() == 0) {
    state().scratch = Scratch(work.needs, cta_scratch(work.space));
  }
  sync_cta();
}

// The edits of the aligned run of 32 ids that holds a given id.
struct EditWord {
  uint32_t shown;
  uint32_t patched = 0;
  uint32_t first_patch = 0;

  // A loop that writes to memory should pass a copy of the scratch, or each call loads its
  // pointers.
  LOTCAST_DEVICE EditWord(const RowView& view, int32_t id, const Scratch& scratch = state().scratch)
      : shown(scratch.shown[view.word_of(id)]) {
    if (view.patched) {
      patched = scratch.patched[view.word_of(id)];
      first_patch = scratch.first_patch[view.word_of(id)];
    }
  }

  // The index of a patched id in the scratch's `patch_values` and `seen`.
  LOTCAST_DEVICE uint32_t patch(int32_t id) const {
    return first_patch + popcount(patched & ((1U << (id & 31)) - 1));
  }

  LOTCAST_DEVICE float apply(int32_t id, float logit) const {
    if ((patched >> (id & 31) & 1) != 0) {
      return state().scratch.patch_values[patch(id)];
    }
    return (shown >> (id & 31) & 1) != 0 ? logit : -kInfinity;
  }
};

LOTCAST_DEVICE Octet edit(const RowView& view, int32_t id, Octet octet) {
  const EditWord word(view, id);
  const uint32_t shown = word.shown >> (id & 31);
  LOTCAST_UNROLL
  for (int i = 0; i < 8; ++i) {
    octet.z[i] = (shown >> i & 1) != 0 ? octet.z[i] : -kInfinity;
  }
  if (const uint32_t patched = word.patched >> (id & 31) & 0xFF; patched != 0) {
    const float* values = state().scratch.patch_values + word.patch(id);
    LOTCAST_UNROLL
    for (int i = 0; i < 8; ++i) {
      if ((patched >> i & 1) != 0) {
        octet.z[i] = *values++;
      }
    }
  }
  return octet;
}

// The unedited logits of any eight ids in one of the row's blocks. Those outside the slice are
// -inf.
LOTCAST_OUT_OF_LINE Octet read_octet(const RowView& view, int32_t id) {
  return AnyReader{view.slice, -kInfinity}.load(id);
}

LOTCAST_DEVICE Octet octet_at(const RowView& view, int32_t id) {
  const Octet octet = read_octet(view, id);
  return view.edited ? edit(view, id, octet) : octet;
}

LOTCAST_DEVICE float logit_at(const RowView& view, int32_t id) {
  const float logit = view.slice.at(id);
  return view.edited ? EditWord(view, id).apply(id, logit) : logit;
}

}  // namespace lotcast::cuda
