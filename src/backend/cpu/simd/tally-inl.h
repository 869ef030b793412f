// Exact counts and masses of the tokens in an interval of rank order.
#if defined(LOTCAST_SIMD_TALLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_TALLY_INL_H
#undef LOTCAST_SIMD_TALLY_INL_H
#else
#define LOTCAST_SIMD_TALLY_INL_H
#endif

#include "backend/cpu/simd/block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

// Sums rounded weights. 32-bit lanes hold the two halves of each SplitMass, and are emptied into
// the total every 1,024 tokens, before they can overflow.
class MassSum {
 public:
  explicit MassSum(const Scale& scale) : high_(words(0)), low_(words(0)), scale_(scale) {}

  HWY_INLINE void add_block(const float* logits) {
    for_each_exponent(scale_, logits,
                      [&](int, Floats, Floats x) LOTCAST_INLINE_LAMBDA { add(split_mass(x)); });
    end_block();
  }

  HWY_INLINE void add(const SplitMass& split) {
    high_ = high_ + split.high;
    low_ = low_ + split.low;
  }

  HWY_INLINE void end_block() {
    held_ += kBlockSize;
    if (held_ == 1024) {
      total();
    }
  }

  HWY_INLINE Mass total() {
    total_ += join_mass(lane_sum(high_), lane_sum(low_), held_);
    high_ = words(0);
    low_ = words(0);
    held_ = 0;
    return total_;
  }

 private:
  Words high_;
  Words low_;
  Scale scale_;
  Mass total_ = 0;
  uint32_t held_ = 0;
};

Mass whole_mass(const RowView& view, const Scale& scale, BlockRange range) {
  const RowView row = view;
  MassSum sum(scale);
  BlockBuffer buffer;
  for (int group = range.begin; group < range.end; group += kLanes) {
    const Floats heaviest = exponent(scale, load(row.maxima + group));
    for (uint64_t bits = to_bits(heaviest > floats(numerics::kMasslessExponent)); bits != 0;) {
      sum.add_block(open_block(row, group + pop_lowest(bits), buffer));
    }
  }
  return sum.total();
}

int count(const RowView& view, Key floor) {
  const RowView row = view;
  const Gate gate(floor);
  int count = 0;
  BlockBuffer buffer;
  BlocksReaching blocks(row, gate.least());
  for (int block = blocks.next(); block >= 0; block = blocks.next()) {
    const float* logits = open_block(row, block, buffer);
    count += __builtin_popcountll(gate.passing(logits, row.first_id(block)));
  }
  return count;
}

HWY_INLINE float highest_maximum_below(const RowView& row, float limit) {
  Floats highest = floats(-kInfinity);
  for (int i = 0; i < row.blocks; i += kLanes) {
    const Floats max = load(row.maxima + i);
    highest = choose(max < floats(limit), larger(highest, max), highest);
  }
  return highest_lane(highest);
}

// Packs the tokens to be weighed, so that the exponentials cost in proportion to their number.
class PackedLogits {
 public:
  static constexpr int kBatch = 16 * kBlockSize;

  HWY_INLINE void weigh(MassSum& sum, int& size) {
    for (int i = 0; i < kBlockSize; i += kLanes) {
      store(floats(-kInfinity), logits + size + i);
    }
    for (int i = 0; i < size; i += kBlockSize) {
      sum.add_block(logits + i);
    }
    size = 0;
  }

  alignas(64) float logits[kBatch + 2 * kBlockSize];
};

template <bool kWeighs>
HWY_NOINLINE sampling::Tally tally_interval(const RowView row, const Scale& scale, Key floor,
                                            Key ceiling) {
  const Gate lower(floor);
  const Gate upper(ceiling);
  Floats lowest = floats(kInfinity);
  Floats next_below = floats(highest_maximum_below(row, lower.least()));
  Words counts = words(0);
  MassSum sum(scale);
  PackedLogits packed;
  int size = 0;
  BlockBuffer buffer;
  BlocksReaching blocks(row, lower.least());
  for (int block = blocks.next(); block >= 0; block = blocks.next()) {
    const float* logits = open_block(row, block, buffer);
    const float* least = lower.thresholds(row.first_id(block));
    const float* limit = upper.thresholds(row.first_id(block));
    Floats block_lowest = floats(kInfinity);
    Floats block_below = floats(-kInfinity);
    LOTCAST_UNROLL
    for (int i = 0; i < kBlockSize; i += kLanes) {
      const Floats x = load(logits + i);
      const Mask reaches = x >= load(least + i);
      const Mask inside = hn::AndNot(x >= load(limit + i), reaches);
      block_lowest = choose(inside, hn::Min(block_lowest, x), block_lowest);
      block_below = choose(reaches, block_below, larger(block_below, x));
      counts = incremented(counts, inside);
      if constexpr (kWeighs) {
        store(compressed(x, inside), packed.logits + size);
        size += true_lanes(inside);
      }
    }
    lowest = hn::Min(lowest, block_lowest);
    next_below = larger(next_below, block_below);
    if (size > PackedLogits::kBatch - kBlockSize) {
      packed.weigh(sum, size);
    }
  }
  packed.weigh(sum, size);
  return {sum.total(), static_cast<int>(lane_sum(counts)), lowest_lane(lowest),
          highest_lane(next_below)};
}

sampling::Tally tally(const RowView& row, const Scale* scale, Key floor, Key ceiling) {
  return scale != nullptr ? tally_interval<true>(row, *scale, floor, ceiling)
                          : tally_interval<false>(row, Scale{}, floor, ceiling);
}

// The mass and count of the tokens that pass a gate. It masks lanes, so tokens need no packing.
struct GatedSum {
  Words high;
  Words low;
  Words count;

  HWY_INLINE GatedSum() : high(words(0)), low(words(0)), count(words(0)) {}

  HWY_INLINE void add(const SplitMass& split, Mask passes) {
    const auto mask = hn::RebindMask(kWords, passes);
    high = hn::IfThenElse(mask, high + split.high, high);
    low = hn::IfThenElse(mask, low + split.low, low);
    count = incremented(count, passes);
  }
  HWY_INLINE void move_to(sampling::Sum& sum) const {
    sum.mass += join_mass(lane_sum(high), lane_sum(low), lane_sum(count));
    sum.count += static_cast<int>(lane_sum(count));
  }
};

sampling::ThreeSums weigh_floors(const RowView& view, const Scale& given, Key base,
                                 sampling::Interval interval) {
  const RowView row = view;
  const Scale scale = given;
  const Gate gates[] = {Gate(base), Gate(interval.floor), Gate(interval.ceiling)};
  sampling::ThreeSums sums;
  BlockBuffer buffer;
  BlocksReaching blocks(row, gates[0].least());
  for (int block = blocks.next(); block >= 0;) {
    GatedSum held[3];
    for (int n = 0; n < 1024 / kBlockSize && block >= 0; ++n, block = blocks.next()) {
      const int32_t first_id = row.first_id(block);
      const float* least[] = {gates[0].thresholds(first_id), gates[1].thresholds(first_id),
                              gates[2].thresholds(first_id)};
      const float* logits = open_block(row, block, buffer);
      for_each_exponent(scale, logits, [&](int i, Floats logit, Floats x) LOTCAST_INLINE_LAMBDA {
        const SplitMass split = split_mass(x);
        held[0].add(split, logit >= load(least[0] + i));
        held[1].add(split, logit >= load(least[1] + i));
        held[2].add(split, logit >= load(least[2] + i));
      });
    }
    held[0].move_to(sums.from_base);
    held[1].move_to(sums.from_floor);
    held[2].move_to(sums.from_ceiling);
  }
  return sums;
}

int collect(const RowView& view, Key floor, Key ceiling, float* to_logits, int32_t* to_ids,
            bool in_place) {
  const RowView row = view;
  const Gate lower(floor);
  const Gate upper(ceiling);
  int size = 0;
  BlockBuffer buffer;
  BlocksReaching blocks(row, lower.least());
  for (int block = blocks.next(); block >= 0; block = blocks.next()) {
    const int32_t first_id = row.first_id(block);
    const float* logits = open_block(row, block, buffer);
    const float* least = lower.thresholds(first_id);
    const float* limit = upper.thresholds(first_id);
    LOTCAST_UNROLL
    for (int i = 0; i < kBlockSize; i += kLanes) {
      const Floats x = load(logits + i);
      const Mask inside = hn::AndNot(x >= load(limit + i), x >= load(least + i));
      const Ints ids = in_place ? hn::LoadU(kInts, to_ids + first_id + i)
                                : hn::Iota(kInts, i) + hn::Set(kInts, first_id);
      store(compressed(x, inside), to_logits + size);
      hn::StoreU(compressed(ids, inside), kInts, to_ids + size);
      size += true_lanes(inside);
    }
  }
  return size;
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
