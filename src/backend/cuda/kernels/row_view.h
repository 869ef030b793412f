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

struct RowView : sampling::Blocks {
  float* maxima;
  bool edited;
  bool patched;

  LOTCAST_DEVICE RowView(const sampling::Slice& slice, float* maxima, const sampling::Edits& edits)
      : Blocks(slice), maxima(maxima), edited(edits.any()), patched(edits.patches()) {}

  LOTCAST_DEVICE int word_of(int32_t id) const { return (id - origin) >> 5; }
};

// The header of shared memory in a row's kernel. `partials` must be first, where teams.h finds it.
struct RowState {
  Partials partials;
  Scratch scratch;
  sampling::RowTask task;
  Scale race_scale;
  numerics::Noise race_noise;
  sampling::Edits edits;
  RowView view;
  RowView raw_view;
};
static_assert(sizeof(RowState) <= kHeaderBytes);

LOTCAST_DEVICE RowState& state() {
  return *reinterpret_cast<RowState*>(shared_memory());
}

// A kernel must call this before it uses state().scratch.
LOTCAST_DEVICE void lay_out_scratch(const sampling::ScratchNeeds& needs,
                                    const ScratchSpace& space) {
  if (thread_index() == 0) {
    state().scratch = Scratch(needs, cta_scratch(space));
  }
  sync_cta();
}

// Lays out the scratch, and calls body(index) for each row that this cluster takes.
template <class Body>
LOTCAST_DEVICE void for_each_row(const RowWork& work, const Body& body) {
  lay_out_scratch(work.needs, work.space);
  Cluster::for_each_job(work.logits.count, body);
}

// The edits of the aligned run of 32 ids that holds a given id.
struct EditWord {
  uint32_t shown;
  uint32_t patched = 0;
  uint32_t first_patch = 0;

  LOTCAST_DEVICE EditWord(const RowView& view, int32_t id)
      : shown(state().scratch.shown[view.word_of(id)]) {
    if (view.patched) {
      patched = state().scratch.patched[view.word_of(id)];
      first_patch = state().scratch.first_patch[view.word_of(id)];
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
  LOTCAST_UNROLL
  for (int i = 0; i < 8; ++i) {
    octet.z[i] = word.apply(id + i, octet.z[i]);
  }
  return octet;
}

// The edited logits of eight ids in one of the row's blocks. Those outside the slice are -inf.
LOTCAST_DEVICE Octet octet_at(const RowView& view, int32_t id) {
  const Octet octet = AnyReader{view.slice, -kInfinity}.load(id);
  return view.edited ? edit(view, id, octet) : octet;
}

LOTCAST_DEVICE float logit_at(const RowView& view, int32_t id) {
  const float logit = view.slice.at(id);
  return view.edited ? EditWord(view, id).apply(id, logit) : logit;
}

}  // namespace lotcast::cuda
