// Quick sums of weights, good to sampling::kEstimateError. They settle most top-p questions at half
// the cost of exact ones. Fused operations are safe here, since no result depends on these bits.
#if defined(LOTCAST_SIMD_ESTIMATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_ESTIMATE_INL_H
#undef LOTCAST_SIMD_ESTIMATE_INL_H
#else
#define LOTCAST_SIMD_ESTIMATE_INL_H
#endif

#include "backend/cpu/simd/block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

// 2^token_exponent, using a quadratic for the fractional part. Relative error is within 0.00173.
HWY_INLINE Floats quick_weight(Floats token_exponent) {
  const Floats x = larger(token_exponent, floats(numerics::kMasslessExponent));
  const Floats rounded = x + floats(kRoundToInteger);
  const Floats f = x - (rounded - floats(kRoundToInteger));
  const Floats slope = hn::MulAdd(f, floats(0.23842894F), floats(0.70344801F));
  const Floats power = hn::MulAdd(f, slope, floats(1.00044314F));
  return as_floats(as_words(power) + shift_left<23>(as_words(rounded)));
}

// Opens the band of blocks whose maximum is in [low, high). Without kGated, `before` stays 0.
template <bool kGated>
HWY_NOINLINE sampling::Estimate estimate_band(const RowView row, const Scale scale, Key floor,
                                              float low, float high) {
  const Gate gate(floor);
  sampling::Estimate sum;
  BlockBuffer buffer;
  for (int group = 0; group < row.blocks; group += kBlockGroup) {
    const float* maxima = row.maxima + group;
    Floats unopened = floats(0.0F);
    for (int i = 0; i < kBlockGroup && low > numerics::kLowestFinite; i += kLanes) {
      const Floats max = load(maxima + i);
      unopened = choose(max < floats(low), unopened + quick_weight(exponent(scale, max)), unopened);
    }
    Floats before = floats(0.0F);
    Floats opened = floats(0.0F);
    for (uint64_t bits = bits_at_least(maxima, low) & ~bits_at_least(maxima, high); bits != 0;) {
      const int block = group + pop_lowest(bits);
      const float* logits = open_block(row, block, buffer);
      const float* least = gate.thresholds(row.first_id(block));
      Floats block_before = floats(-0.0F);  // Adding to -0 is free: it changes nothing.
      Floats block_opened = floats(-0.0F);
      for_each_exponent(scale, logits, [&](int i, Floats logit, Floats x) LOTCAST_INLINE_LAMBDA {
        const Floats weight = quick_weight(x);
        block_opened = block_opened + weight;
        block_before = choose(logit >= load(least + i), block_before + weight, block_before);
      });
      opened = opened + block_opened;
      before = kGated ? before + block_before : before;
    }
    sum.before += lane_sum(before);
    sum.opened += lane_sum(opened);
    sum.unopened += lane_sum(unopened);
  }
  return sum;
}

sampling::Estimate estimate(const RowView& row, const Scale& scale, Key floor, float low,
                            float high) {
  low = std::max(low, numerics::kLowestFinite);
  return floor != numerics::kNoToken ? estimate_band<true>(row, scale, floor, low, high)
                                     : estimate_band<false>(row, scale, floor, low, high);
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
