// Which random bits each decision uses. Changing anything here changes seeded tokens.
//
// Each token has an Exp(1) variate. For each block of 64 ids, one draw gives the block's smallest
// variate and the offset of the token that has it; every other token adds a fresh Exp(1) to that.
// The variates are still independent, and a block's best possible score follows from its maximum
// logit and one draw.
#pragma once

#include "numerics/ln.h"
#include "numerics/scalar.h"

namespace lotcast::numerics {

inline constexpr int kBlockSize = 64;

struct Noise {
  uint64_t seed;
  uint64_t position;
  uint32_t stream;
};

// The Philox key is the seed, and the counter is (range + index, stream, position). Each kind of
// decision has a range of its own, so that no two kinds share random bits.
enum CounterRange : uint32_t {
  kInverseCdf = 0,
  kBlockDraw = 1U << 28,
  kTokenDraw = 2U << 28,
  kAcceptTest = 3U << 28,
  kResidualDraw = 4U << 28,
  kReplicaDraw = 5U << 28,
};

LOTCAST_HD PhiloxWords random_words(const Noise& noise, uint32_t counter) {
  return philox({counter, noise.stream, noise.position, noise.position >> 32}, noise.seed);
}

// Two blocks share a counter: the even one takes words 0 and 1, the odd one words 2 and 3.
LOTCAST_HD uint32_t block_counter(uint32_t id) {
  return kBlockDraw + id / (2 * kBlockSize);
}

// A block has 16 counters, and the token at offset i takes word i / 16 of counter i % 16.
LOTCAST_HD uint32_t token_counter(uint32_t id) {
  return kTokenDraw + id / kBlockSize * 16 + id % 16;
}

// All of a token's random bits.
struct TokenBits {
  uint32_t lead;   // The block's uniform (top 26 bits), then its smallest variate's offset.
  uint32_t trail;  // Its top 26 bits continue the block's uniform.
  uint32_t own;    // The uniform for the Exp(1) that this token adds.
};

// `block` and `tokens` are the Philox words at block_counter(id) and token_counter(id).
LOTCAST_HD TokenBits token_bits(const PhiloxWords& block, const PhiloxWords& tokens, uint32_t id) {
  const bool odd = (id & kBlockSize) != 0;
  const Wides low = (id & 16) != 0 ? tokens.w1 : tokens.w0;
  const Wides high = (id & 16) != 0 ? tokens.w3 : tokens.w2;
  return {static_cast<uint32_t>(odd ? block.w2 : block.w0),
          static_cast<uint32_t>(odd ? block.w3 : block.w1),
          static_cast<uint32_t>((id & 32) != 0 ? high : low)};
}

LOTCAST_HD TokenBits token_bits(const Noise& noise, uint32_t id) {
  return token_bits(random_words(noise, block_counter(id)), random_words(noise, token_counter(id)),
                    id);
}

// A token's variate. It is always positive and finite: the uniforms sit half a step inside (0, 1).
LOTCAST_HD double variate(const TokenBits& bits, uint32_t id) {
  const auto steps = static_cast<int64_t>(uint64_t{bits.lead >> 6} << 26 | bits.trail >> 6);
  const double least = -ln(1.0 - (static_cast<double>(steps) + 0.5) * 0x1p-52) / kBlockSize;
  const double extra = -ln(1.0 - (static_cast<double>(bits.own) + 0.5) * 0x1p-32);
  return (bits.lead ^ id) % kBlockSize == 0 ? least : least + extra;
}

// A uniform in (0, 1].
LOTCAST_HD double uniform(const Noise& noise, uint32_t counter) {
  const PhiloxWords x = random_words(noise, counter);
  const uint64_t steps = (x.w0 & 0xFFFFFFFF) ^ (x.w1 & 0xFFFFFFFF) << 21;
  return (static_cast<double>(steps) + 0.5) * 0x1p-53;
}

// The uniform of sample_from_probs. At stream 0 it is the one that Ascend's sampler makes.
LOTCAST_HD double cdf_uniform(Noise noise, bool nextn) {
  noise.position = 3 * noise.position + (nextn ? 1 : 0);
  return uniform(noise, kInverseCdf);
}

}  // namespace lotcast::numerics
