// Edits change a row's logits before any filter sees them. Masks hide tokens. A bias and penalties
// "patch" a few tokens: their new values are kept beside the row, which is never copied.
#pragma once

#include "arrays/matrix.h"
#include "numerics/penalty.h"

namespace lotcast::sampling {

using arrays::Numbers;

// One row's edits. Ids are those of the whole vocabulary; a shard skips the ones it does not hold.
struct Edits {
  bool masked = false;
  bool mask_is_bool = false;
  bool listed = false;  // Only `allowed_ids` may be drawn.
  const void* mask = nullptr;
  int64_t mask_size = 0;  // In words, or in bools.
  Numbers allowed_ids;
  Numbers bias_ids;
  Numbers bias_values;
  Numbers history;  // This and the four lists below are empty if no penalty needs them.
  int64_t prompt_length = 0;
  Numbers prompt;        // It comes before the history.
  Numbers drafts;        // They continue the history.
  Numbers counts;        // The tables, by id: how often each token was generated,
  Numbers prompt_words;  // and a bit for each token of the prompt.
  numerics::Penalties penalties;

  LOTCAST_HD int64_t mask_words() const { return mask_is_bool ? (mask_size + 31) / 32 : mask_size; }
  // The mask's bits for the 32 ids from a multiple of 32. The first is not for a mask of bools.
  LOTCAST_HD uint32_t packed_word(int32_t id) const {
    return !masked ? ~0U : id >> 5 < mask_size ? static_cast<const uint32_t*>(mask)[id >> 5] : 0;
  }
  LOTCAST_HD uint32_t mask_word(int32_t id) const {
    if (!mask_is_bool) {
      return packed_word(id);
    }
    uint32_t word = 0;
    LOTCAST_NO_UNROLL
    for (int32_t bit = 0; bit < 32 && id + bit < mask_size; ++bit) {
      word |= (static_cast<const uint8_t*>(mask)[id + bit] != 0 ? 1U : 0U) << bit;
    }
    return word;
  }
  LOTCAST_HD bool mask_allows(int32_t id) const {
    return mask_is_bool ? id < mask_size && static_cast<const uint8_t*>(mask)[id] != 0
                        : (mask_word(id) >> (id % 32) & 1) != 0;
  }

  // Calls visit(ids, counted_from, in_history) for each list that patches tokens. The frequency and
  // presence penalties count a list's entries from index `counted_from` on.
  template <class Visit>
  LOTCAST_HD void each_patch_list(const Visit& visit) const {
    LOTCAST_NO_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Numbers& ids = i == 0 ? bias_ids : i == 1 ? prompt : i == 2 ? history : drafts;
      if (ids.size > 0) {
        visit(ids, i < 2 ? ids.size : i == 2 ? prompt_length : 0, i > 0);
      }
    }
  }

  LOTCAST_HD bool tabled() const { return counts.size + prompt_words.size > 0; }
  // The prompt's bits for the 32 ids from a multiple of 32.
  LOTCAST_HD uint32_t prompt_word(int32_t id) const {
    return id >> 5 < prompt_words.size ? static_cast<const uint32_t*>(prompt_words.data)[id >> 5]
                                       : 0;
  }
  // What the tables say of a token, as `penalised` takes it. The cap leaves room for the lists'.
  LOTCAST_HD uint32_t seen_in_tables(int32_t id) const {
    const int32_t count = id < counts.size ? static_cast<const int32_t*>(counts.data)[id] : 0;
    return 2 * numerics::smaller(numerics::larger(count, 0), 1 << 29) +
           (prompt_word(id) >> (id & 31) & 1);
  }

  LOTCAST_HD bool patches() const {
    return bias_ids.size + prompt.size + history.size + drafts.size > 0 || tabled();
  }
  LOTCAST_HD bool any() const { return masked || listed || patches(); }
};

// A back end's way to update the values of all of a row's patched tokens.
template <class T>
concept Patcher = requires(T patcher) {
  patcher.load_masked();  // Sets each to its logit, or to -inf if a mask hides it.
  patcher.add_bias();     // Amounts for one id are added in the order given.
  patcher.penalise();
};

// The order of edits, which every back end follows.
template <Patcher Patches>
LOTCAST_HD void apply_edits(Patches& patches) {
  patches.load_masked();
  patches.add_bias();
  patches.penalise();
}

}  // namespace lotcast::sampling
