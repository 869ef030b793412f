// Rank order as one integer: higher logit first, and among equal logits the lower id.
#pragma once

#include "numerics/floats.h"

namespace lotcast::numerics {

// A larger key ranks earlier. Every filter keeps a prefix of the order, so a kept set is just a
// "floor": the tokens whose key is at least it. The tokens ranked before `key` have floor key + 1.
using Key = uint64_t;

// Maps floats to integers of the same order, with -0 just below +0.
LOTCAST_HD uint32_t to_ordered(float value) {
  const auto bits = bit_cast<uint32_t>(value);
  return bits ^ (static_cast<uint32_t>(static_cast<int32_t>(bits) >> 31) | 0x80000000U);
}

LOTCAST_HD float from_ordered(uint32_t ordered) {
  const auto flip = static_cast<uint32_t>(static_cast<int32_t>(~ordered) >> 31) | 0x80000000U;
  return bit_cast<float>(ordered ^ flip);
}

// The next float up. After +inf comes NaN, which as a threshold passes nothing.
LOTCAST_HD float next_above(float value) {
  return from_ordered(to_ordered(value + 0.0F) + 1);
}

LOTCAST_HD float next_below(float value) {
  return -next_above(-value);
}

// Adding +0 turns -0 into +0, so that the two zeros tie and their ids decide.
LOTCAST_HD Key key_of(float logit, uint32_t id) {
  return Key{to_ordered(logit + 0.0F)} << 32 | ~id;
}

LOTCAST_HD float logit_of(Key key) {
  return from_ordered(static_cast<uint32_t>(key >> 32));
}

LOTCAST_HD uint32_t id_of(Key key) {
  return ~static_cast<uint32_t>(key);
}

// The floor of all the tokens at `logit` or above.
LOTCAST_HD Key floor_at(float logit) {
  return key_of(logit, ~0U);
}

// The floor of every token above -inf, and a floor that no token reaches.
inline constexpr Key kEveryToken = Key{0x00800000} << 32;
inline constexpr Key kNoToken = ~Key{0};

}  // namespace lotcast::numerics
