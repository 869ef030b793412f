// The Gumbel-max draw, or race. A token's level is log2(weight / variate), and the highest wins.
// Cheap upper bounds on the levels rule out most blocks and tokens. Only the contenders, whose
// bound reaches the level of the leader so far, are scored exactly. numerics/noise.h defines the
// lead word of a block and the own word of a token.
#if defined(LOTCAST_SIMD_RACE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_RACE_INL_H
#undef LOTCAST_SIMD_RACE_INL_H
#else
#define LOTCAST_SIMD_RACE_INL_H
#endif

#include "backend/cpu/simd/block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE PhiloxWords random_lanes(const numerics::Noise& noise, Wides counters) {
  return philox({counters, wides(noise.stream), wides(noise.position), wides(noise.position >> 32)},
                noise.seed);
}

HWY_INLINE Wides counters_from(uint32_t first) {
  return hn::Iota(kWides, 0) + wides(first);
}

// The low halves of a's lanes and b's, alternating.
HWY_INLINE Words alternate(Wides a, Wides b) {
  return hn::OddEven(hn::BitCast(kWords, hn::ShiftLeft<32>(b)), hn::BitCast(kWords, a));
}

// The low halves of a's lanes, then b's.
HWY_INLINE Words concatenate(Wides a, Wides b) {
  return hn::ConcatEven(kWords, hn::BitCast(kWords, b), hn::BitCast(kWords, a));
}

float draw_blocks(const RowView& view, const Scale& given_scale, const numerics::Noise& given_noise,
                  Key floor, BlockNoise out) {
  const RowView row = view;
  const Scale scale = given_scale;
  const numerics::Noise noise = given_noise;
  const Floats least = floats(numerics::logit_of(floor));
  Floats highest = floats(-kInfinity);
  for (int block = 0; block < padded_blocks(row.blocks); block += kLanes) {
    const Floats max = load(row.maxima + block);
    Floats bound = floats(-kInfinity);
    if (!hn::AllFalse(kFloats, max >= least)) {
      const auto bits =
          random_lanes(noise, counters_from(numerics::block_counter(row.first_id(block))));
      const Words leads = alternate(bits.w0, bits.w2);
      hn::StoreU(leads, kWords, out.leads + block);
      bound =
          choose(max >= least, exponent(scale, max) - log2_from_below(least_variate(leads)), bound);
    }
    store(bound, out.bounds + block);
    highest = larger(highest, bound);
  }
  return highest_lane(highest);
}

// Writes each token's level bound, and returns the bits of those that reach `level`.
HWY_INLINE uint64_t bound_tokens(const float* logits, int32_t first_id, uint32_t lead,
                                 const Scale& scale, const numerics::Noise& noise, float level,
                                 float* bounds) {
  const Floats least = least_variate(words(lead));
  const Words leader = words(lead % kBlockSize);
  const uint32_t counter = numerics::token_counter(first_id);
  uint64_t bits = 0;
  for (int first = 0; first < 16; first += kLanes) {
    const PhiloxWords a = random_lanes(noise, counters_from(counter + first));
    const PhiloxWords b = random_lanes(noise, counters_from(counter + first + kWideLanes));
    const Words own[] = {concatenate(a.w0, b.w0), concatenate(a.w1, b.w1), concatenate(a.w2, b.w2),
                         concatenate(a.w3, b.w3)};
    LOTCAST_UNROLL
    for (int word = 0; word < 4; ++word) {
      const int offset = 16 * word + first;
      const Words extra = hn::IfThenZeroElse(hn::Iota(kWords, offset) == leader, own[word]);
      const Floats bound = level_bound(exponent(scale, load(logits + offset)), least, extra);
      store(bound, bounds + offset);
      bits |= to_bits(bound >= floats(level)) << offset;
    }
  }
  return bits;
}

// Of the offsets set in `bits`, the one with the highest bound.
HWY_INLINE int likeliest(const float* bounds, uint64_t bits) {
  Floats highest = floats(-kInfinity);
  for (int i = 0; i < kBlockSize; i += kLanes) {
    highest = choose(from_bits(kFloats, bits, i), larger(highest, load(bounds + i)), highest);
  }
  return __builtin_ctzll(bits & bits_at_least(bounds, highest_lane(highest)));
}

// Scores a block's contenders, highest bound first, so that one usually rules out the rest.
HWY_NOINLINE void score_contenders(const float* logits, int32_t first_id, const float* bounds,
                                   uint64_t bits, const Scale& scale, const numerics::Noise& noise,
                                   numerics::Runner& leader) {
  while (bits != 0) {
    const int offset = likeliest(bounds, bits);
    const Key key = numerics::key_of(logits[offset], first_id + offset);
    if (key != leader.key) {
      numerics::challenge(leader, numerics::enter(key, scale, noise));
    }
    bits &= ~(uint64_t{1} << offset) & bits_at_least(bounds, leader.level);
  }
}

void race_blocks(const RowView& view, const Scale& given_scale, const numerics::Noise& given_noise,
                 Key floor, BlockNoise drawn, float low, float high, numerics::Runner& leader) {
  const RowView row = view;
  const Scale scale = given_scale;
  const numerics::Noise noise = given_noise;
  const Gate gate(floor);
  BlockBuffer buffer;
  BlockBuffer bounds;
  for (int group = 0; group < row.blocks; group += kBlockGroup) {
    uint64_t blocks = bits_at_least(drawn.bounds + group, std::max(low, leader.level));
    if (blocks != 0) {
      blocks &= bits_at_least(row.maxima + group, gate.least());
      blocks &= ~bits_at_least(drawn.bounds + group, high);
    }
    while (blocks != 0) {
      const int block = group + pop_lowest(blocks);
      const int32_t first_id = row.first_id(block);
      const float* logits = open_block(row, block, buffer);
      uint64_t bits = gate.passing(logits, first_id);
      if (bits != 0) {
        bits &= bound_tokens(logits, first_id, drawn.leads[block], scale, noise, leader.level,
                             bounds.values);
      }
      if (bits != 0) {
        score_contenders(logits, first_id, bounds.values, bits, scale, noise, leader);
        blocks &= bits_at_least(drawn.bounds + group, leader.level);
      }
    }
  }
}

HWY_INLINE Wides where_set(Wides ids, uint64_t bit, Wides set, Wides clear) {
  return hn::IfThenElse(hn::TestBit(ids, wides(bit)), set, clear);
}

// numerics::token_bits for kWideLanes keys. `extra` is as level_bound takes it.
HWY_INLINE void list_noise(const numerics::Noise& noise, const Key* keys, Wides& lead,
                           Wides& extra) {
  const Wides ids = hn::AndNot(hn::LoadU(kWides, keys), wides(0xFFFFFFFF));
  const PhiloxWords block =
      random_lanes(noise, hn::ShiftRight<7>(ids) + wides(uint32_t{numerics::kBlockDraw}));
  const Wides counter = hn::ShiftLeft<4>(hn::ShiftRight<6>(ids)) + (ids & wides(15));
  const PhiloxWords tokens = random_lanes(noise, counter + wides(uint32_t{numerics::kTokenDraw}));
  lead = where_set(ids, kBlockSize, block.w2, block.w0);
  const Wides own = where_set(ids, 32, where_set(ids, 16, tokens.w3, tokens.w2),
                              where_set(ids, 16, tokens.w1, tokens.w0));
  extra = hn::IfThenZeroElse(((lead ^ ids) & wides(kBlockSize - 1)) == wides(0), own);
}

// Reads up to kLanes keys past the end of the list, so its storage must allow that.
Key race_list(const Scale& scale, const numerics::Noise& noise, sampling::List list) {
  alignas(64) float bounds[kListLimit];
  for (int first = 0; first < list.size; first += kLanes) {
    Wides lead[2];
    Wides extra[2];
    list_noise(noise, list.keys + first, lead[0], extra[0]);
    list_noise(noise, list.keys + first + kWideLanes, lead[1], extra[1]);
    const Floats bound = level_bound(floats(0.0F), least_variate(concatenate(lead[0], lead[1])),
                                     concatenate(extra[0], extra[1]));
    store(bound, bounds + first);
  }
  int favourite = 0;
  for (int i = 0; i < list.size; ++i) {
    bounds[i] += numerics::exponent(scale, numerics::logit_of(list.keys[i]));
    favourite = bounds[i] > bounds[favourite] ? i : favourite;
  }
  numerics::Runner leader = numerics::enter(list.keys[favourite], scale, noise);
  for (int i = 0; i < list.size; ++i) {
    if (bounds[i] >= leader.level && i != favourite) {
      numerics::challenge(leader, numerics::enter(list.keys[i], scale, noise));
    }
  }
  return leader.key;
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
