// The scan reads every logit once, to find each block's maximum and whether there is a NaN. A
// reader reduces blocks of one storage type. With kMasked, only tokens in `shown` enter a maximum.
#if defined(LOTCAST_SIMD_SCAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_SCAN_INL_H
#undef LOTCAST_SIMD_SCAN_INL_H
#else
#define LOTCAST_SIMD_SCAN_INL_H
#endif

#include "backend/cpu/simd/block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

// Reduces a block of float32 to one vector. The running sum is NaN if any logit is, which costs
// less than a comparison each; +inf beside -inf raises a false alarm, which the caller rules out.
struct FloatReader {
  using Element = float;
  Floats sum;

  // Braces would not zero a vector on every target.
  HWY_INLINE FloatReader() : sum(floats(0.0F)) {}

  template <bool kMasked>
  HWY_INLINE Words block(const float* from, const uint64_t* shown) {
    Floats total = load_once(kFloats, from);
    Floats max = kMasked ? choose(from_bits(kFloats, *shown, 0), total, floats(-kInfinity)) : total;
    LOTCAST_UNROLL
    for (int i = kLanes; i < kBlockSize; i += kLanes) {
      const Floats x = load_once(kFloats, from + i);
      total = total + x;
      if constexpr (!kMasked) {
        max = larger(max, x);
      } else if constexpr (HWY_TARGET == HWY_AVX3) {  // There this is one instruction.
        max = choose(from_bits(kFloats, *shown, i), larger(max, x), max);
      } else {
        max = larger(max, choose(from_bits(kFloats, *shown, i), x, floats(-kInfinity)));
      }
    }
    sum = sum + total;
    return as_words(max);
  }
  HWY_INLINE Words merge(Words a, Words b) const {
    return as_words(larger(as_floats(a), as_floats(b)));
  }
  HWY_INLINE Floats finish(Words maxima) const { return as_floats(maxima); }
  HWY_INLINE bool suspects_nan() const { return !hn::AllFalse(kFloats, hn::IsNaN(sum)); }
};

// Reduces a block of 16-bit floats without widening it, as integers of the same order.
template <DType kType>
struct HalfReader {
  using Element = int16_t;
  static constexpr hn::ScalableTag<int16_t> kShorts{};
  static constexpr int16_t kInfinityBits = kType == DType::bfloat16 ? 0x7F80 : 0x7C00;
  using Shorts = hn::Vec<decltype(kShorts)>;
  Shorts magnitude;

  HWY_INLINE HalfReader() : magnitude(hn::Zero(kShorts)) {}

  // Maps float bits to signed integers of the same order. The mapping is its own inverse.
  static HWY_INLINE Shorts ordered(Shorts x) {
    return x ^ (hn::BroadcastSignBit(x) & hn::Set(kShorts, 0x7FFF));
  }

  template <bool kMasked>
  HWY_INLINE Words block(const int16_t* from, const uint64_t* shown) {
    Shorts max = hn::Set(kShorts, static_cast<int16_t>(~kInfinityBits));
    Shorts widest = hn::Zero(kShorts);
    LOTCAST_UNROLL
    for (int i = 0; i < kBlockSize; i += 2 * kLanes) {
      const Shorts x = load_once(kShorts, from + i);
      const Shorts size = x & hn::Set(kShorts, 0x7FFF);
      widest = i == 0 ? size : hn::Max(widest, size);
      const Shorts higher = i == 0 && !kMasked ? ordered(x) : hn::Max(max, ordered(x));
      max = kMasked ? hn::IfThenElse(from_bits(kShorts, *shown, i), higher, max) : higher;
    }
    magnitude = hn::Max(magnitude, widest);
    return hn::BitCast(kWords, max);
  }
  HWY_INLINE Words merge(Words a, Words b) const {
    return hn::BitCast(kWords, hn::Max(hn::BitCast(kShorts, a), hn::BitCast(kShorts, b)));
  }
  HWY_INLINE Floats finish(Words pairs) const {
    const Shorts max = ordered(hn::BitCast(kShorts, merge(pairs, shift_left<16>(pairs))));
    const Words bits = shift_right<16>(hn::BitCast(kWords, max));
    return kType == DType::bfloat16 ? as_floats(shift_left<16>(bits)) : widen_half(bits);
  }
  HWY_INLINE bool suspects_nan() const {
    return !hn::AllFalse(kShorts, magnitude > hn::Set(kShorts, kInfinityBits));
  }
};

// Folds kCount blocks into one vector, in order, with kLanes / kCount lanes for each. A tree of
// these costs one shuffle pair per block, where a reduction of each block would cost log(kLanes).
template <int kCount, bool kMasked, class Reader>
HWY_INLINE Words fold(Reader& reader, const typename Reader::Element* from, const uint64_t* shown) {
  if constexpr (kCount == 1) {
    prefetch_after(from);
    return reader.template block<kMasked>(from, shown);
  } else {
    constexpr int kHalf = kCount / 2;
    const Words a = fold<kHalf, kMasked>(reader, from, shown);
    const Words b =
        fold<kHalf, kMasked>(reader, from + kHalf * kBlockSize, kMasked ? shown + kHalf : shown);
    return reader.merge(hn::ConcatEven(kWords, b, a), hn::ConcatOdd(kWords, b, a));
  }
}

// The range must have at least kLanes blocks, all whole. A reported NaN may be a false alarm.
template <class Reader, bool kMasked>
HWY_NOINLINE Peak scan_whole_blocks(const RowView& row, BlockRange range) {
  const auto* data =
      reinterpret_cast<const Reader::Element*>(address_of(row.slice, row.first_id(range.begin)));
  float* const maxima = row.maxima;
  const uint64_t* const shown = row.shown;
  Reader reader;
  Floats peak = floats(-kInfinity);
  for (int next = range.begin; next < range.end; next += kLanes) {
    const int block = std::min(next, range.end - kLanes);  // The last step overlaps.
    const auto* from = data + static_cast<size_t>(block - range.begin) * kBlockSize;
    const Floats folded =
        reader.finish(fold<kLanes, kMasked>(reader, from, kMasked ? shown + block : shown));
    store(folded, maxima + block);
    peak = larger(peak, folded);
  }
  return {highest_lane(peak), reader.suspects_nan()};
}

template <class Reader>
Peak scan_with(const RowView& row, BlockRange range) {
  return row.shown == nullptr ? scan_whole_blocks<Reader, false>(row, range)
                              : scan_whole_blocks<Reader, true>(row, range);
}

// The slow path, for partial blocks, short ranges and suspected NaNs. Its NaN test is exact.
void scan_one_by_one(const RowView& row, BlockRange range, Peak& peak) {
  BlockBuffer buffer;
  for (int block = range.begin; block < range.end; ++block) {
    const float* logits = read_block(row.slice, row.first_id(block), -kInfinity, buffer);
    const uint64_t shown = row.shown != nullptr ? row.shown[block] : ~uint64_t{0};
    Floats max = floats(-kInfinity);
    Mask nan = hn::IsNaN(max);
    for (int i = 0; i < kBlockSize; i += kLanes) {
      const Floats x = load(logits + i);
      nan = hn::Or(nan, hn::IsNaN(x));
      max = choose(from_bits(kFloats, shown, i), larger(max, x), max);
    }
    row.maxima[block] = highest_lane(max);
    peak.max = std::max(peak.max, row.maxima[block]);
    peak.nan = peak.nan || !hn::AllFalse(kFloats, nan);
  }
}

Peak scan(const RowView& row, BlockRange range) {
  const BlockRange whole = {std::max(range.begin, row.block_of(row.slice.begin + kBlockSize - 1)),
                            std::min(range.end, row.block_of(row.slice.end))};
  if (whole.end - whole.begin >= kLanes) {
    Peak peak = row.slice.dtype == DType::float32 ? scan_with<FloatReader>(row, whole)
                : row.slice.dtype == DType::bfloat16
                    ? scan_with<HalfReader<DType::bfloat16>>(row, whole)
                    : scan_with<HalfReader<DType::float16>>(row, whole);
    if (!peak.nan) {
      scan_one_by_one(row, {range.begin, whole.begin}, peak);
      scan_one_by_one(row, {whole.end, range.end}, peak);
      return peak;
    }
  }
  Peak peak;
  scan_one_by_one(row, range, peak);
  return peak;
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
