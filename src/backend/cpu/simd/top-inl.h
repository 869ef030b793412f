// Top-k: finds the first k tokens in rank order, opening only blocks whose maxima can hold them.
#if defined(LOTCAST_SIMD_TOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_TOP_INL_H
#undef LOTCAST_SIMD_TOP_INL_H
#else
#define LOTCAST_SIMD_TOP_INL_H
#endif

#include "backend/cpu/simd/block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

// `size` is a multiple of kBlockGroup.
HWY_INLINE int count_at_least(const float* values, int size, float least) {
  int count = 0;
  for (int i = 0; i < size; i += kBlockGroup) {
    count += __builtin_popcountll(bits_at_least(values + i, least));
  }
  return count;
}

struct Threshold {
  float least;
  int count;  // How many values are at least that.
};

// Finds a threshold above -inf that at least k and at most k + slack values reach. If ties rule
// that out, it is the k-th highest value. If fewer than k are above -inf, all of those reach it.
Threshold find_threshold(const float* values, int size, int k, int slack) {
  Floats lowest = floats(kInfinity);
  Floats highest = floats(-kInfinity);
  for (int i = 0; i < size; i += kLanes) {
    const Floats x = load(values + i);
    lowest = choose(x > floats(-kInfinity), hn::Min(lowest, x), lowest);
    highest = larger(highest, x);
  }
  Threshold low = {lowest_lane(lowest) + 0.0F, 0};
  low.count = count_at_least(values, size, low.least);
  float high = highest_lane(highest) + 0.0F;  // The k-th value is in [low, high].
  for (int step = 0; low.count > k + slack && low.least < high; ++step) {
    // Bisecting by value is quick on smooth logits. Bisecting by bits ends in 32 steps on any.
    float middle = 0.5F * low.least + 0.5F * high;
    if (step >= 10 || !(middle > low.least && middle <= high)) {
      const uint32_t top = numerics::to_ordered(high);
      middle = numerics::from_ordered(top - (top - numerics::to_ordered(low.least)) / 2);
    }
    const int count = count_at_least(values, size, middle);
    const bool enough = count >= k;
    high = enough ? high : numerics::from_ordered(numerics::to_ordered(middle) - 1);
    low = enough ? Threshold{middle, count} : low;
  }
  return low;
}

// A logit that at least k block maxima reach, so k tokens do too, or else the lowest finite float.
float logit_holding(const RowView& row, int k) {
  if (row.blocks < k) {
    return numerics::kLowestFinite;
  }
  const int size = padded_blocks(row.blocks);
  const float* maxima = row.maxima;
  // For a small k, the maxima of 4k interleaved sets of blocks give nearly the same threshold.
  alignas(64) float folded[4 * kListLimit];
  const int sets = std::min(size, padded_blocks(4 * std::min(k, row.blocks)));
  const bool folds = sets < size && k <= kListLimit;
  if (folds) {
    for (int set = 0; set < sets; set += kLanes) {
      Floats max = load(maxima + set);
      for (int i = set + sets; i < size; i += sets) {
        max = larger(max, load(maxima + i));
      }
      store(max, folded + set);
    }
  }
  const Threshold found = find_threshold(folds ? folded : maxima, folds ? sets : size, k, k / 16);
  return found.count >= k ? found.least : numerics::kLowestFinite;
}

// A buffer of tokens in id order that always includes the top k of all those appended.
class Candidates {
 public:
  HWY_INLINE void append(const float* logits, int32_t first_id, uint64_t bits) {
    while (bits != 0) {
      const int offset = pop_lowest(bits);
      logits_[size_] = logits[offset];
      ids_[size_++] = first_id + offset;
    }
  }

  bool crowded(int k) const { return size_ > 2 * k + kRoom; }

  // Drops all but the top k to k + kSlack tokens. Returns a logit that all those kept reach.
  float thin(int k) {
    const int padded = pad();
    const Threshold found = find_threshold(logits_, padded, k, kSlack);
    const float above = numerics::next_above(found.least);
    int ties = found.count <= k + kSlack ? size_ : k - count_at_least(logits_, padded, above);
    size_ = 0;
    for (int group = 0; group < padded; group += kBlockGroup) {
      for (uint64_t bits = bits_at_least(logits_ + group, found.least); bits != 0;) {
        const int i = group + pop_lowest(bits);
        const bool tie = logits_[i] == found.least;
        logits_[size_] = logits_[i];
        ids_[size_] = ids_[i];
        size_ += tie && ties <= 0 ? 0 : 1;
        ties -= tie ? 1 : 0;
      }
    }
    return found.least;
  }

  // Writes the top k in rank order. A token's index is the number of tokens that rank before it.
  int sort(int k, Key* keys) {
    if (size_ > k + kSlack) {
      thin(k);
    }
    pad();
    for (int first = 0; first < size_; first += kLanes) {
      const Floats mine = load(logits_ + first);
      const int end = std::min(first + kLanes, size_);
      Words indices = words(0);
      for (int j = 0; j < first; ++j) {
        indices = incremented(indices, floats(logits_[j]) >= mine);
      }
      for (int j = first; j < end; ++j) {
        const Mask later = hn::Not(hn::FirstN(kFloats, j - first + 1));
        const Floats other = floats(logits_[j]);
        indices = incremented(indices, hn::Or(other > mine, hn::And(later, other == mine)));
      }
      for (int j = end; j < size_; ++j) {
        indices = incremented(indices, floats(logits_[j]) > mine);
      }
      uint32_t index[kLanes];
      hn::StoreU(hn::Min(indices, words(k)), kWords, index);
      for (int i = first; i < end; ++i) {
        keys[index[i - first]] = numerics::key_of(logits_[i], ids_[i]);
      }
    }
    return std::min(size_, k);
  }

 private:
  int pad() {
    for (int i = 0; i < kBlockGroup; i += kLanes) {
      store(floats(-kInfinity), logits_ + size_ + i);
    }
    return padded_blocks(size_);
  }

  static constexpr int kSlack = 12;
  static constexpr int kRoom = 192;
  static constexpr int kCapacity = 2 * kListLimit + kRoom + kBlockSize + kBlockGroup;

  alignas(64) float logits_[kCapacity];
  int32_t ids_[kCapacity];
  int size_ = 0;
};

// `keys` needs room for k + 1, because the sort writes the tokens that it drops to keys[k].
int top(const RowView& row, int k, Key* keys) {
  float least = logit_holding(row, k);
  Candidates candidates;
  BlockBuffer buffer;
  BlocksReaching blocks(row, least);
  for (int block = blocks.next(); block >= 0; block = blocks.next()) {
    const float* logits = open_block(row, block, buffer);
    candidates.append(logits, row.first_id(block), bits_at_least(logits, least));
    if (candidates.crowded(k)) {
      least = numerics::next_above(candidates.thin(k));  // A later id loses a tie.
      blocks.raise(least);
    }
  }
  return candidates.sort(k, keys);
}

Key nth_at(const RowView& row, float logit, int n) {
  const float above = numerics::next_above(logit);
  BlockBuffer buffer;
  BlocksReaching blocks(row, logit);
  for (int block = blocks.next(); block >= 0; block = blocks.next()) {
    const float* logits = open_block(row, block, buffer);
    uint64_t ties = bits_at_least(logits, logit) & ~bits_at_least(logits, above);
    const int here = __builtin_popcountll(ties);
    if (here >= n) {
      for (; n > 1; --n) {
        pop_lowest(ties);
      }
      return numerics::key_of(logit, row.first_id(block) + pop_lowest(ties));
    }
    n -= here;
  }
  // This is reached only if the caller changes the logits during the call. Returning any real token
  // keeps later reads in bounds.
  return numerics::key_of(logit, row.slice.begin);
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
