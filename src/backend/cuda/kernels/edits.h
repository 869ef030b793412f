// Turns a mask, a bias and penalties into a view of the row: a bitmap, and its patches in id order.
#pragma once

#include "backend/cuda/kernels/row_view.h"

namespace lotcast::cuda {

// Calls use(index in the list, id, load(id)) for each id that the slice holds, on some thread.
template <class Load, class Use>
LOTCAST_DEVICE void for_each_held(const RowView& view, arrays::Numbers ids, const Load& load,
                                  const Use& use) {
  constexpr int kDepth = 4;
  LOTCAST_NO_UNROLL
  for (int64_t first = thread_index(); first < ids.size; first += kDepth * kThreads) {
    int32_t held[kDepth];
    decltype(load(0)) loaded[kDepth];
    LOTCAST_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      held[i] = first + i * kThreads < ids.size ? ids.id(first + i * kThreads) : -1;
    }
    LOTCAST_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      loaded[i] = load(view.slice.holds(held[i]) ? held[i] : view.slice.begin);
    }
    LOTCAST_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      if (view.slice.holds(held[i])) {
        use(first + i * kThreads, held[i], loaded[i]);
      }
    }
  }
}

template <class Use>
LOTCAST_DEVICE void for_each_held(const RowView& view, arrays::Numbers ids, const Use& use) {
  for_each_held(
      view, ids, [](int32_t) { return 0; }, [&](int64_t i, int32_t id, int) { use(i, id); });
}

struct alignas(16) SomeWords {
  uint32_t words[kWordsAtOnce];
};

// Fills `first_patch` with a prefix sum of the patches in each bitmap word, and then their total.
LOTCAST_DEVICE void number_patches(const Scratch& scratch, int words) {
  int total = 0;
  LOTCAST_NO_UNROLL
  for (int first = 0; first * kWordsAtOnce <= words; first += kThreads) {
    const int index = first + thread_index();
    const bool active = index * kWordsAtOnce <= words;
    SomeWords some =
        active ? reinterpret_cast<const SomeWords*>(scratch.patched)[index] : SomeWords();
    int mine = 0;
    LOTCAST_UNROLL
    for (uint32_t& word : some.words) {
      const int count = popcount(word);
      word = mine;
      mine += count;
    }
    int more = 0;
    const int before = total + Cta::sum_before(mine, more);
    total += more;
    LOTCAST_UNROLL
    for (uint32_t& word : some.words) {
      word += before;
    }
    if (active) {
      reinterpret_cast<SomeWords*>(scratch.first_patch)[index] = some;
    }
  }
  parallel::share_out<Cta>(total, [&](int patch) { scratch.seen[patch] = 0; });
  sync_cta();
}

// Marks the tokens that the tables have seen. A barrier must follow.
LOTCAST_DEVICE void mark_tabled(const RowView& view, const Scratch& scratch) {
  const sampling::Edits& edits = state().edits;
  const int32_t begin = view.slice.begin;
  load_each<Cta, 8>(
      view.slice.end - begin, [&](int32_t i) { return edits.seen_in_tables(begin + i); },
      [&](int32_t i, uint32_t seen) {
        if (seen != 0) {
          atomic_or(&scratch.patched[view.word_of(begin + i)], 1U << ((begin + i) & 31));
        }
      });
}

// Lists the patched ids, in the order of their patches.
LOTCAST_DEVICE void list_patches(const RowView& view, const Scratch& scratch) {
  parallel::phase<Cta>(2 * view.blocks, [&](int word) {
    int32_t* to = scratch.patch_ids + scratch.first_patch[word];
    for (uint32_t bits = scratch.patched[word]; bits != 0; bits &= bits - 1) {
      *to++ = view.origin + 32 * word + popcount(~bits & (bits - 1));
    }
  });
}

// The steps that compute the patches' values. sampling::apply_edits fixes their order.
struct Patcher {
  const RowView& view;
  const Scratch& scratch;
  const sampling::Edits& edits = state().edits;

  LOTCAST_DEVICE uint32_t patch_of(int32_t id) const {
    return EditWord(view, id, scratch).patch(id);
  }
  LOTCAST_DEVICE uint32_t size() const { return scratch.first_patch[2 * view.blocks]; }

  // Calls use(ids) for lists that between them hold every patched id.
  template <class Use>
  LOTCAST_DEVICE void each_patched_list(const Use& use) const {
    if (edits.tabled()) {
      use({scratch.patch_ids, false, size()});
    } else {
      edits.each_patch_list([&](const arrays::Numbers& ids, int64_t, bool) { use(ids); });
    }
  }

  // Threads that have the same id write the same value.
  LOTCAST_DEVICE void load_masked() const {
    struct Found {
      int32_t patch;  // Its complement if a mask hides the token.
      uint32_t bits;  // Of the logit, in its own type.
    };
    const auto find = [&](int32_t id) {
      const EditWord word(view, id, scratch);
      const auto patch = static_cast<int32_t>(word.patch(id));
      const void* from = view.address(id);
      return Found{(word.shown >> (id & 31) & 1) != 0 ? patch : ~patch,
                   view.is_wide() ? *static_cast<const uint32_t*>(from)
                                  : *static_cast<const uint16_t*>(from)};
    };
    each_patched_list([&](const arrays::Numbers& ids) {
      for_each_held(view, ids, find, [&](int64_t, int32_t, Found found) {
        const float logit =
            with_packed(view.slice.dtype, [&](auto type) { return type.at({{found.bits}}, 0); });
        scratch.patch_values[numerics::larger(found.patch, ~found.patch)] =
            found.patch >= 0 ? logit : -kInfinity;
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
    if (edits.tabled()) {
      load_each<Cta, 4>(
          size(), [&](uint32_t patch) { return edits.seen_in_tables(scratch.patch_ids[patch]); },
          [&](uint32_t patch, uint32_t seen) { scratch.seen[patch] = seen; });
      sync_cta();
    }
    edits.each_patch_list([&](const arrays::Numbers& ids, int64_t counted_from, bool in_history) {
      if (in_history) {
        for_each_held(
            view, ids, [&](int32_t id) { return patch_of(id); },
            [&](int64_t i, int32_t, uint32_t patch) {
              i < counted_from ? atomic_or(&scratch.seen[patch], 1)
                               : void(atomic_add(&scratch.seen[patch], 2));
            });
      }
    });
    sync_cta();
    load_each<Cta, 4>(
        size(),
        [&, penalties = edits.penalties](uint32_t patch) {
          return numerics::penalised(scratch.patch_values[patch], penalties, scratch.seen[patch]);
        },
        [&](uint32_t patch, float value) { scratch.patch_values[patch] = value; });
    sync_cta();
  }
};

// Fills `shown` from the mask and the allowed ids. A barrier must follow.
LOTCAST_DEVICE void show_allowed(const RowView& view, const Scratch& scratch) {
  const sampling::Edits& edits = state().edits;
  const int words = 2 * view.blocks;
  int copied = 0;
  if (edits.masked && !edits.mask_is_bool && !edits.listed) {
    const uint32_t* mask = static_cast<const uint32_t*>(edits.mask) + view.origin / 32;
    copied = static_cast<int>(std::clamp<int64_t>(edits.mask_size - view.origin / 32, 0, words));
    load_each<Cta, 16>(
        copied, [&](int word) { return mask[word]; },
        [&](int word, uint32_t bits) { scratch.shown[word] = bits; });
  }
  parallel::share_out<Cta>(words - copied, [&, edits](int i) {
    scratch.shown[copied + i] = edits.listed ? 0 : edits.mask_word(view.origin + 32 * (copied + i));
  });
  if (edits.listed) {
    sync_cta();
    for_each_held(view, edits.allowed_ids, [&](int64_t, int32_t id) {
      atomic_or(&scratch.shown[view.word_of(id)], edits.mask_allows(id) ? 1U << (id & 31) : 0);
    });
  }
}

LOTCAST_OUT_OF_LINE void build_edits() {
  const RowView view = state().view;
  const Scratch scratch = state().scratch;
  const int words = 2 * view.blocks;
  if (view.patched) {
    parallel::share_out<Cta>(words / kWordsAtOnce + 1,
                             [&](int i) { reinterpret_cast<SomeWords*>(scratch.patched)[i] = {}; });
  }
  show_allowed(view, scratch);
  sync_cta();
  if (!view.patched) {
    return;
  }
  state().edits.each_patch_list([&](const arrays::Numbers& ids, int64_t, bool) {
    for_each_held(view, ids, [&](int64_t, int32_t id) {
      atomic_or(&scratch.patched[view.word_of(id)], 1U << (id & 31));
    });
  });
  const bool tabled = state().edits.tabled();
  if (tabled) {
    mark_tabled(view, scratch);
  }
  sync_cta();
  number_patches(scratch, words);
  if (tabled) {
    list_patches(view, scratch);
  }
  const Patcher patcher = {view, scratch};
  sampling::apply_edits(patcher);
}

}  // namespace lotcast::cuda
