// Highway's vectors, as the lane types that numerics/lanes-inl.h is written for. Floats, Words
// (uint32) and Ints have kLanes lanes; Wides (uint64) and Doubles have kWideLanes, half as many. A
// block is 64 token ids, so one uint64 holds a bit for each, at the token's offset in the block.
//
// Highway compiles each -inl.h file here once for each SIMD target, in a namespace of that target's
// own. Their include guards flip with HWY_TARGET_TOGGLE, so that each target sees them afresh.
#if defined(LOTCAST_SIMD_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_VECTORS_INL_H
#undef LOTCAST_SIMD_VECTORS_INL_H
#else
#define LOTCAST_SIMD_VECTORS_INL_H
#endif

#include "backend/cpu/simd/targets.h"

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <span>

#include "backend/cpu/kernels.h"

#undef LOTCAST_INLINE_LAMBDA
#define LOTCAST_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using numerics::kInfinity;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<uint32_t> kWords;
constexpr hn::ScalableTag<int32_t> kInts;
constexpr hn::ScalableTag<uint64_t> kWides;
constexpr hn::ScalableTag<double> kDoubles;
using Floats = hn::Vec<decltype(kFloats)>;
using Words = hn::Vec<decltype(kWords)>;
using Ints = hn::Vec<decltype(kInts)>;
using Wides = hn::Vec<decltype(kWides)>;
using Doubles = hn::Vec<decltype(kDoubles)>;
using Mask = hn::Mask<decltype(kFloats)>;

constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));
constexpr int kWideLanes = kLanes / 2;
constexpr int kVectorsPerBlock = kBlockSize / kLanes;

// clang-format off
HWY_INLINE Floats floats(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Words words(uint32_t value) { return hn::Set(kWords, value); }
HWY_INLINE Wides wides(uint64_t value) { return hn::Set(kWides, value); }
HWY_INLINE Floats as_floats(Words x) { return hn::BitCast(kFloats, x); }
HWY_INLINE Words as_words(Floats x) { return hn::BitCast(kWords, x); }
HWY_INLINE Floats to_floats(Words x) { return hn::ConvertTo(kFloats, hn::BitCast(kInts, x)); }
HWY_INLINE Floats choose(Mask mask, Floats yes, Floats no) { return hn::IfThenElse(mask, yes, no); }
HWY_INLINE Floats larger(Floats a, Floats b) { return hn::Max(a, b); }
template <int kBits> HWY_INLINE Words shift_left(Words x) { return hn::ShiftLeft<kBits>(x); }
template <int kBits> HWY_INLINE Words shift_right(Words x) { return hn::ShiftRight<kBits>(x); }
HWY_INLINE Wides high_half(Wides x) { return hn::ShiftRight<32>(x); }
HWY_INLINE Wides xor3(Wides a, Wides b, Wides c) { return hn::Xor3(a, b, c); }

HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Floats x, float* to) { hn::StoreU(x, kFloats, to); }
HWY_INLINE float lane_sum(Floats x) { return hn::GetLane(hn::SumOfLanes(kFloats, x)); }
HWY_INLINE int true_lanes(Mask mask) { return static_cast<int>(hn::CountTrue(kFloats, mask)); }
// clang-format on

// The sum wraps around. GCC's own reduction adds signed integers, whose overflow is undefined.
HWY_INLINE uint32_t lane_sum(Words x) {
  uint32_t lanes[kLanes];
  hn::StoreU(x, kWords, lanes);
  return std::accumulate(lanes, lanes + kLanes, uint32_t{0});
}

HWY_INLINE float highest_lane(Floats x) {
#if HWY_TARGET == HWY_EMU128
  return *std::max_element(x.raw, x.raw + kLanes);  // Highway's own never returns -inf.
#else
  return hn::GetLane(hn::MaxOfLanes(kFloats, x));
#endif
}

HWY_INLINE float lowest_lane(Floats x) {
  return -highest_lane(hn::Neg(x));
}

// Loads exactly once and in program order. The compiler would otherwise load again for each use,
// which halves the speed of a row that is not aligned to cache lines.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_once(Tag tag, const hn::TFromD<Tag>* from) {
  hn::Vec<Tag> x = hn::LoadU(tag, from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm volatile("" : "+v"(x.raw));
#endif
  return x;
}

HWY_INLINE Wides multiply_low_halves(Wides a, Wides b) {
  return hn::MulEven(hn::BitCast(kWords, a), hn::BitCast(kWords, b));
}

// Adds 1 to the lanes where the mask is set.
HWY_INLINE Words incremented(Words counts, Mask mask) {
  return hn::IfThenElse(hn::RebindMask(kWords, mask), counts + words(1), counts);
}

static_assert(std::endian::native == std::endian::little, "masks are read as whole words");

HWY_INLINE uint64_t to_bits(Mask mask) {
  uint64_t bits = 0;
  hn::StoreMaskBits(kFloats, mask, reinterpret_cast<uint8_t*>(&bits));
  return bits;
}

// Moves the lanes where the mask is set to the front. The other lanes are unspecified.
template <class Vector>
HWY_INLINE Vector compressed(Vector x, Mask mask) {
  const hn::DFromV<Vector> tag;
#if HWY_TARGET == HWY_AVX2
  // Highway 1.0.3 would copy a table like this one, of 1 KB, onto the stack for every vector.
  static constexpr auto kOrders = [] {
    std::array<uint32_t, 256> orders{};  // Each has the set lanes' indices, four bits to an index.
    for (uint32_t bits = 1; bits < orders.size(); ++bits) {
      orders[bits] = orders[bits & (bits - 1)] << 4 | std::countr_zero(bits);
    }
    return orders;
  }();
  const Words order = words(kOrders[to_bits(mask)]) >> shift_left<2>(hn::Iota(kWords, 0));
  return hn::TableLookupLanes(x, hn::IndicesFromVec(tag, order & words(7)));
#else
  return hn::Compress(x, hn::RebindMask(tag, mask));
#endif
}

// The mask of lanes [first, first + lanes) of a block's bits.
template <class Tag>
HWY_INLINE hn::Mask<Tag> from_bits(Tag tag, const uint64_t& bits, int first) {
  if constexpr (hn::MaxLanes(Tag()) >= 8) {
    return hn::LoadMaskBits(tag, reinterpret_cast<const uint8_t*>(&bits) + first / 8);
  } else {
    const uint64_t shifted = bits >> first;
    return hn::LoadMaskBits(tag, reinterpret_cast<const uint8_t*>(&shifted));
  }
}

// Removes the lowest set bit, and returns its index.
HWY_INLINE int pop_lowest(uint64_t& bits) {
  const int offset = __builtin_ctzll(bits);
  bits &= bits - 1;
  return offset;
}

#define LOTCAST_LANES HWY_INLINE
#include "numerics/lanes-inl.h"
#undef LOTCAST_LANES

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
