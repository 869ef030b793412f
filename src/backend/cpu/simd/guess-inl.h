// Guesses where top-p's cut lies, from a histogram of about a hundred blocks. A wrong guess only
// costs more passes.
#if defined(LOTCAST_SIMD_GUESS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_GUESS_INL_H
#undef LOTCAST_SIMD_GUESS_INL_H
#else
#define LOTCAST_SIMD_GUESS_INL_H
#endif

#include "backend/cpu/simd/estimate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

constexpr int kBins = 512;

// How many tokens lie in each of kBins equal steps of exponent, from 0 down to -range.
struct Histogram {
  float counts[kBins] = {};
  float range = 0;
};

HWY_INLINE void add_to_histogram(const Scale& scale, const float* logits, float least, float times,
                                 Histogram& histogram) {
  const Floats to_bin = floats(-kBins / histogram.range);
  uint32_t bins[kBlockSize];
  for_each_exponent(scale, logits, [&](int i, Floats, Floats x) LOTCAST_INLINE_LAMBDA {
    const Floats bin = hn::Min(x * to_bin, floats(kBins - 1)) + floats(kRoundToInteger);
    hn::StoreU(as_words(bin) & words(kBins - 1), kWords, bins + i);
  });
  for (uint64_t bits = bits_at_least(logits, least); bits != 0;) {
    histogram.counts[bins[pop_lowest(bits)]] += times;
  }
}

// Fills the histogram from a sample of the blocks. A block's chance grows with the weight of its
// maximum, and its counts are divided by that chance so that they estimate the whole row's.
void sample_blocks(const RowView& row, const Scale& scale, float least, Histogram& histogram) {
  Floats weight = floats(0.0F);
  Floats lowest = floats(0.0F);
  int blocks = 0;
  for (int first = 0; first < row.blocks; first += kLanes) {
    const Mask inside = load(row.maxima + first) >= floats(least);
    const Floats x = hn::IfThenElseZero(inside, exponent(scale, load(row.maxima + first)));
    weight = weight + hn::IfThenElseZero(inside, quick_weight(x));
    lowest = hn::Min(lowest, x);
    blocks += true_lanes(inside);
  }
  histogram.range = std::clamp(-4 * lowest_lane(lowest), 0x1p-10F, 32.0F);
  constexpr float kPerRule = 48;  // About this many are picked by weight, and as many evenly.
  const Floats per_weight = floats(kPerRule / lane_sum(weight));
  const Floats per_block = floats(kPerRule / static_cast<float>(blocks));
  BlockBuffer buffer;
  float chances[kLanes];
  for (int first = 0; first < row.blocks; first += kLanes) {
    const Floats max = load(row.maxima + first);
    const Floats chance = hn::MulAdd(quick_weight(exponent(scale, max)), per_weight, per_block);
    // Multiples of the golden ratio spread the picks evenly along the row.
    const Words spread = shift_right<1>(hn::Iota(kWords, first) * words(0x9E3779B9));
    const Mask taken = hn::And(max >= floats(least), to_floats(spread) * floats(0x1p-31F) < chance);
    store(hn::Min(chance, floats(1.0F)), chances);
    for (uint64_t bits = to_bits(taken); bits != 0;) {
      const int lane = pop_lowest(bits);
      add_to_histogram(scale, open_block(row, first + lane, buffer), least, 1 / chances[lane],
                       histogram);
    }
  }
}

sampling::Interval guess_cut(const RowView& row, const Scale& scale, Key base, double share,
                             int tokens) {
  Histogram histogram;
  sample_blocks(row, scale, numerics::logit_of(base), histogram);
  const float step = histogram.range / kBins;
  float before[kBins + 1] = {};
  for (int bin = 0; bin < kBins; bin += kLanes) {
    const Floats weight = quick_weight(hn::Iota(kFloats, static_cast<float>(bin)) * floats(-step));
    store(weight * load(histogram.counts + bin), before + bin + 1);
  }
  std::partial_sum(before, before + kBins + 1, before);
  const auto target = static_cast<float>(share * before[kBins]);
  const float margin = 0.5F * std::min(target, before[kBins] - target);
  const int middle =
      static_cast<int>(std::upper_bound(before, before + kBins, target) - before) - 1;
  // Widen each way until the mass is safely past the target, or the tokens are too many.
  int first = middle;
  int last = middle;
  const float spare = (static_cast<float>(tokens) - histogram.counts[middle]) / 2;
  for (float left = spare; first > 0 && left > 0 && before[first] > target - margin;) {
    left -= histogram.counts[--first];
  }
  for (float left = spare; last < kBins - 1 && left > 0 && before[last + 1] < target + margin;) {
    left -= histogram.counts[++last];
  }
  const auto edge = [&](double bin) {
    const double logit = scale.max - bin * step * numerics::kLn2 * scale.temperature;
    return numerics::floor_at(static_cast<float>(std::max<double>(logit, numerics::kLowestFinite)));
  };
  return {last == kBins - 1 ? base : std::max(base, edge(last + 0.5)),
          first == 0 ? numerics::kNoToken : std::max(base, edge(first - 0.5))};
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
