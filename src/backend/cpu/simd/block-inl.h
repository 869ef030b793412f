// To open a block is to read its 64 edited logits as floats, whatever the storage type, mask and
// patches. Passes use the block maxima to open as few blocks as they can.
#if defined(LOTCAST_SIMD_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_BLOCK_INL_H
#undef LOTCAST_SIMD_BLOCK_INL_H
#else
#define LOTCAST_SIMD_BLOCK_INL_H
#endif

#include "backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

struct alignas(64) BlockBuffer {
  float values[kBlockSize];
};

HWY_INLINE Floats widen(DType dtype, hn::Vec<hn::Rebind<uint16_t, decltype(kFloats)>> narrow) {
  if (dtype == DType::bfloat16) {
    return as_floats(shift_left<16>(hn::PromoteTo(kWords, narrow)));
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const hn::Rebind<hwy::float16_t, decltype(kFloats)> halves;
  return hn::PromoteTo(kFloats, hn::BitCast(halves, narrow));
#else
  return widen_half(hn::PromoteTo(kWords, narrow));  // Highway's emulation loses inf and NaN.
#endif
}

HWY_INLINE const float* widen_block(DType dtype, const void* from, BlockBuffer& buffer) {
  if (dtype == DType::float32) {
    return static_cast<const float*>(from);
  }
  const hn::Rebind<uint16_t, decltype(kFloats)> narrow;
  for (int i = 0; i < kBlockSize; i += kLanes) {
    const auto bits = hn::LoadU(narrow, static_cast<const uint16_t*>(from) + i);
    store(widen(dtype, bits), buffer.values + i);
  }
  return buffer.values;
}

HWY_INLINE const char* address_of(const Slice& slice, int32_t id) {
  const int shift = slice.dtype == DType::float32 ? 2 : 1;
  return static_cast<const char*>(slice.data) + (static_cast<size_t>(id - slice.begin) << shift);
}

// Asks for the block that is a page ahead, since the hardware's prefetcher stops at page
// boundaries.
template <class Element>
HWY_INLINE void prefetch_after(const Element* block) {
  constexpr size_t kPageBytes = 4096;
  for (size_t line = 0; line < kBlockSize * sizeof(Element); line += 64) {
    __builtin_prefetch(reinterpret_cast<const char*>(block) + kPageBytes + line);
  }
}

// Copies the stored values at the offsets whose bits are set in `inside`, and reads no others.
template <class Element>
HWY_INLINE void copy_tokens(const Slice& slice, int32_t first_id, uint64_t inside, void* to) {
  // Offset 0 may lie before the array, where pointer arithmetic must not go.
  const uintptr_t first =
      reinterpret_cast<uintptr_t>(slice.data) + (first_id - slice.begin) * sizeof(Element);
#if HWY_MEM_OPS_MIGHT_FAULT
  const int offset = __builtin_ctzll(inside);
  std::memset(to, 0, kBlockSize * sizeof(Element));
  std::memcpy(static_cast<Element*>(to) + offset,
              std::bit_cast<const Element*>(first + offset * sizeof(Element)),
              __builtin_popcountll(inside) * sizeof(Element));
#else
  // Whole vectors are stored, so the loads that follow need not wait for them to reach the cache.
  const hn::ScalableTag<Element> tag;
  for (size_t i = 0; i < kBlockSize; i += hn::MaxLanes(tag)) {
    const auto* from = std::bit_cast<const Element*>(first + i * sizeof(Element));
    hn::StoreU(hn::MaskedLoad(from_bits(tag, inside, i), tag, from), tag,
               static_cast<Element*>(to) + i);
  }
#endif
}

// A bit for each id of a block that the slice holds.
HWY_INLINE uint64_t held_bits(const Slice& slice, int32_t first_id) {
  const auto below = [&](int32_t id) {
    return id - first_id >= kBlockSize ? ~uint64_t{0}
                                       : (uint64_t{1} << std::max(id - first_id, 0)) - 1;
  };
  return below(slice.end) & ~below(slice.begin);
}

// read_block for a block that is not wholly inside the slice.
HWY_NOINLINE const float* read_edge(const Slice& slice, int32_t first_id, float padding,
                                    BlockBuffer& buffer) {
  const uint64_t inside = held_bits(slice, first_id);
  if (inside == 0) {
    std::fill_n(buffer.values, kBlockSize, padding);
    return buffer.values;
  }
  BlockBuffer stored;
  slice.dtype == DType::float32 ? copy_tokens<float>(slice, first_id, inside, stored.values)
                                : copy_tokens<uint16_t>(slice, first_id, inside, stored.values);
  const float* logits = widen_block(slice.dtype, stored.values, buffer);
  for (int i = 0; i < kBlockSize; i += kLanes) {
    store(choose(from_bits(kFloats, inside, i), load(logits + i), floats(padding)),
          buffer.values + i);
  }
  return buffer.values;
}

// A block's 64 unedited values as floats, with `padding` for the ids outside the slice.
HWY_INLINE const float* read_block(const Slice& slice, int32_t first_id, float padding,
                                   BlockBuffer& buffer) {
  if (HWY_UNLIKELY(first_id < slice.begin || first_id + kBlockSize > slice.end)) {
    return read_edge(slice, first_id, padding, buffer);
  }
  return widen_block(slice.dtype, address_of(slice, first_id), buffer);
}

HWY_INLINE const float* open_block(const RowView& row, int block, BlockBuffer& buffer) {
  const float* logits = read_block(row.slice, row.first_id(block), -kInfinity, buffer);
  if (row.shown == nullptr || row.shown[block] == ~uint64_t{0}) {
    return logits;
  }
  for (int i = 0; i < kBlockSize; i += kLanes) {
    const Mask shown = from_bits(kFloats, row.shown[block], i);
    store(choose(shown, load(logits + i), floats(-kInfinity)), buffer.values + i);
  }
  if (row.patches.bits != nullptr) {
    const float* patch = row.patches.values + row.patches.first[block];
    for (uint64_t bits = row.patches.bits[block]; bits != 0;) {
      buffer.values[pop_lowest(bits)] = *patch++;
    }
  }
  return buffer.values;
}

// Calls use(offset, logits, exponents) for each vector of a block. An exponent is log2 of a weight.
// `scale.plain` is tested outside the loop so that the vectors' dependency chains can interleave.
template <class Use>
HWY_INLINE void for_each_exponent(const Scale& scale, const float* logits, const Use& use) {
  if (HWY_LIKELY(scale.plain)) {
    LOTCAST_UNROLL
    for (int i = 0; i < kBlockSize; i += kLanes) {
      const Floats x = load(logits + i);
      use(i, x, exponent(scale, x));
    }
    return;
  }
  for (int i = 0; i < kBlockSize; i += kLanes) {
    use(i, load(logits + i), exponent(scale, load(logits + i)));
  }
}

// Bit i is set if values[i] is at least `least`.
HWY_INLINE uint64_t bits_at_least(const float* values, float least) {
  uint64_t bits = 0;
  LOTCAST_UNROLL
  for (int i = 0; i < kBlockSize; i += kLanes) {
    bits |= to_bits(load(values + i) >= floats(least)) << i;
  }
  return bits;
}

// A gate passes the tokens whose key is at least a floor. It turns the floor into a logit threshold
// for each offset, so that breaking ties by id costs nothing per token.
class Gate {
 public:
  explicit Gate(Key floor)
      : logit_(numerics::logit_of(floor)), last_id_(std::min(numerics::id_of(floor), 1U << 30)) {
    const Floats tie_passes = floats(logit_);
    const Floats tie_fails = floats(numerics::next_above(logit_));
    const Ints last_offset = hn::Set(kInts, static_cast<int32_t>(last_id_ % kBlockSize));
    for (int i = 0; i < kBlockSize; i += kLanes) {
      const Mask past = hn::RebindMask(kFloats, hn::Iota(kInts, i) > last_offset);
      store(tie_passes, by_side_[0].values + i);
      store(choose(past, tie_fails, tie_passes), by_side_[1].values + i);
      store(tie_fails, by_side_[2].values + i);
    }
  }

  // No token passes in a block whose maximum is below this.
  float least() const { return logit_; }

  // A token of the block that starts at `first_id` passes if it is at least its threshold.
  const float* thresholds(int32_t first_id) const {
    const auto first = static_cast<uint32_t>(first_id);
    const int side = static_cast<int>(first + kBlockSize > last_id_) + (first > last_id_ ? 1 : 0);
    return by_side_[side].values;
  }

  HWY_INLINE uint64_t passing(const float* logits, int32_t first_id) const {
    const float* least = thresholds(first_id);
    uint64_t bits = 0;
    LOTCAST_UNROLL
    for (int i = 0; i < kBlockSize; i += kLanes) {
      bits |= to_bits(load(logits + i) >= load(least + i)) << i;
    }
    return bits;
  }

 private:
  BlockBuffer by_side_[3];  // Thresholds for blocks before, at and after the floor's own block.
  float logit_;
  uint32_t last_id_;
};

// Visits, in order, the blocks whose maximum is at least `least`.
class BlocksReaching {
 public:
  BlocksReaching(const RowView& row, float least)
      : maxima_(row.maxima), blocks_(row.blocks), least_(least) {}

  // Returns -1 at the end. `least` must be above -inf, which pads the maxima.
  HWY_INLINE int next() {
    while (bits_ == 0) {
      group_ += kBlockGroup;
      if (group_ >= blocks_) {
        return -1;
      }
      bits_ = bits_at_least(maxima_ + group_, least_);
    }
    return group_ + pop_lowest(bits_);
  }

  // The new threshold applies from the next group of kBlockGroup blocks on.
  void raise(float least) { least_ = least; }

 private:
  const float* maxima_;
  int blocks_;
  float least_;
  int group_ = -kBlockGroup;
  uint64_t bits_ = 0;
};

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
