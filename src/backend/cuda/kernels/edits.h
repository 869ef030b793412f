// Turns a mask, a bias and penalties into a view of the row: a bitmap, and its patches in id order.
#pragma once

#include "backend/cuda/kernels/row_view.h"

namespace lotcast::cuda {

// Calls use(index in the list, id) for each id that the slice holds, on some thread.
template <class Use>
LOTCAST_DEVICE void for_each_held(const RowView& view, const arrays::Numbers& ids, const Use& use) {
  load_each<Cta, 4>(
      ids.size, [&](int64_t i) { return ids.id(i); },
      [&, slice = view.slice](int64_t i, int32_t id) {
        if (slice.holds(id)) {
          use(i, id);
        }
      });
}

// Fills `first_patch` with a prefix sum of the patches in each bitmap word, and then their total.
// Each thread takes a run of words.
LOTCAST_DEVICE void number_patches(int words) {
  const uint32_t* patched = state().scratch.patched;
  uint32_t* first_patch = state().scratch.first_patch;
  const int run =
      ((words >> highest_bit(Cta::count())) + 1) | 1;  // An odd one spreads over the banks.
  const int begin = numerics::smaller(Cta::index() * run, words);
  const int end = numerics::smaller(begin + run, words);
  int mine = 0;
  for (int word = begin; word < end; ++word) {
    mine += popcount(patched[word]);
  }
  int total = 0;
  int before = Cta::sum_before(mine, total);
  for (int word = begin; word < end; ++word) {
    first_patch[word] = before;
    before += popcount(patched[word]);
  }
  parallel::share_out<Cta>(total, [seen = state().scratch.seen](int patch) { seen[patch] = 0; });
  parallel::share_out<Cta>(1, [&](int) { first_patch[words] = total; });
  sync_cta();
}

// The steps that compute the patches' values. sampling::apply_edits fixes their order.
struct Patcher {
  const RowView& view = state().view;
  const sampling::Edits& edits = state().edits;
  const Scratch& scratch = state().scratch;

  LOTCAST_DEVICE uint32_t patch_of(int32_t id) const { return EditWord(view, id).patch(id); }
  LOTCAST_DEVICE uint32_t size() const { return scratch.first_patch[2 * view.blocks]; }

  // Threads that have the same id write the same value.
  LOTCAST_DEVICE void load_masked() const {
    edits.each_patch_list([&](const arrays::Numbers& ids, int64_t, bool) {
      for_each_held(view, ids, [&](int64_t, int32_t id) {
        const EditWord word(view, id);
        const bool allowed = (word.shown >> (id & 31) & 1) != 0;
        scratch.patch_values[word.patch(id)] = allowed ? view.slice.at(id) : -kInfinity;
      });
    });
  }

  // Float sums depend on their order, so one thread adds the biases of repeated ids, in list order.
  // `seen` is borrowed to find those ids.
  LOTCAST_DEVICE void add_bias() const {
    if (edits.bias_ids.size == 0) {
      return;
    }
    const auto add = [&](int64_t i, int32_t id) {
      float& value = scratch.patch_values[patch_of(id)];
      value = numerics::shifted(value, edits.bias_values.real(i));
    };
    for_each_held(view, edits.bias_ids,
                  [&](int64_t, int32_t id) { atomic_add(&scratch.seen[patch_of(id)], 1); });
    sync_cta();
    bool repeats = false;
    for_each_held(view, edits.bias_ids, [&](int64_t i, int32_t id) {
      if (scratch.seen[patch_of(id)] == 1) {
        add(i, id);
      } else {
        repeats = true;
      }
    });
    if (Cta::any(repeats) && thread_index() == 0) {
      for (int64_t i = 0; i < edits.bias_ids.size; ++i) {
        if (const int32_t id = edits.bias_ids.id(i);
            view.slice.holds(id) && scratch.seen[patch_of(id)] > 1) {
          add(i, id);
        }
      }
    }
    parallel::phase<Cta>(size(), [&](uint32_t patch) { scratch.seen[patch] = 0; });
  }

  LOTCAST_DEVICE void penalise() const {
    edits.each_patch_list([&](const arrays::Numbers& ids, int64_t counted_from, bool in_history) {
      if (in_history) {
        for_each_held(view, ids, [&](int64_t i, int32_t id) {
          uint32_t* seen = &scratch.seen[patch_of(id)];
          atomic_or(seen, 1);
          atomic_add(seen, i < counted_from ? 0 : 2);
        });
      }
    });
    parallel::phase<Cta>(size(), [&](uint32_t patch) {
      float& value = scratch.patch_values[patch];
      value = numerics::penalised(value, edits.penalties, scratch.seen[patch]);
    });
  }
};

LOTCAST_OUT_OF_LINE void build_edits() {
  const RowView& view = state().view;
  const sampling::Edits& edits = state().edits;
  const Scratch& scratch = state().scratch;
  const int words = 2 * view.blocks;
  const auto store = [shown = scratch.shown, patched = view.patched ? scratch.patched : nullptr](
                         int word, uint32_t bits) {
    shown[word] = bits;
    if (patched != nullptr) {
      patched[word] = 0;
    }
  };
  if (edits.listed || edits.mask_is_bool) {
    parallel::share_out<Cta>(words, [&](int word) {
      store(word, edits.listed ? 0 : edits.mask_word(view.origin + 32 * word));
    });
  } else {
    load_each<Cta, 8>(
        words,
        [edits, origin = view.origin](int word) { return edits.packed_word(origin + 32 * word); },
        store);
  }
  sync_cta();
  if (edits.listed) {
    for_each_held(view, edits.allowed_ids, [&](int64_t, int32_t id) {
      atomic_or(&scratch.shown[view.word_of(id)], edits.mask_allows(id) ? 1U << (id & 31) : 0);
    });
    sync_cta();
  }
  if (!view.patched) {
    return;
  }
  edits.each_patch_list([&](const arrays::Numbers& ids, int64_t, bool) {
    for_each_held(view, ids, [&](int64_t, int32_t id) {
      atomic_or(&scratch.patched[view.word_of(id)], 1U << (id & 31));
    });
  });
  sync_cta();
  number_patches(words);
  const Patcher patcher;
  sampling::apply_edits(patcher);
}

}  // namespace lotcast::cuda
