// Turns a mask, a bias and penalties into a view of the row. A patch is a token's value after bias
// and penalties. A bitmap and its running popcount put the patches in id order without a sort, in
// time linear in the history.
#if defined(LOTCAST_SIMD_EDITS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_EDITS_INL_H
#undef LOTCAST_SIMD_EDITS_INL_H
#else
#define LOTCAST_SIMD_EDITS_INL_H
#endif

#include "backend/cpu/simd/block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

// Arguments are copies throughout, which lets the compiler keep them in registers across stores.
void mark_ids(const RowView row, const Numbers ids) {
  for (int64_t i = 0; i < ids.size; ++i) {
    const int32_t id = ids.id(i);
    if (row.slice.holds(id)) {
      row.patches.bits[row.block_of(id)] |= token_bit(id);
    }
  }
}

// Packs a mask of bools into `shown`, for the blocks that it covers whole. Returns their number.
int pack_bools(const RowView row, const Edits& edits) {
  constexpr hn::CappedTag<uint8_t, kBlockSize> kBytes;
  constexpr int kStep = static_cast<int>(hn::MaxLanes(kBytes));
  const auto whole =
      std::clamp<int64_t>((edits.mask_size - row.origin) / kBlockSize, 0, row.blocks);
  for (int block = 0; block < whole; ++block) {
    const uint8_t* bools = static_cast<const uint8_t*>(edits.mask) + row.first_id(block);
    uint8_t bits[2 * sizeof(uint64_t)];  // Each store may need eight bytes of room.
    for (int i = 0; i < kBlockSize; i += kStep) {
      hn::StoreMaskBits(kBytes, hn::LoadU(kBytes, bools + i) != hn::Zero(kBytes), bits + i / 8);
    }
    std::memcpy(row.shown + block, bits, sizeof(uint64_t));
  }
  return static_cast<int>(whole);
}

void mark_allowed(const RowView row, const Edits edits) {
  const auto bytes = static_cast<size_t>(row.blocks) * sizeof(uint64_t);
  std::memset(row.shown, edits.masked || edits.listed ? 0 : 0xFF, bytes);
  if (edits.listed) {
    for (int64_t i = 0; i < edits.allowed_ids.size; ++i) {
      if (const int32_t id = edits.allowed_ids.id(i);
          row.slice.holds(id) && edits.mask_allows(id)) {
        row.shown[row.block_of(id)] |= token_bit(id);
      }
    }
  } else if (edits.mask_is_bool) {
    if (const int last = pack_bools(row, edits); last < row.blocks) {
      const int32_t id = row.first_id(last);
      row.shown[last] = edits.mask_word(id) | uint64_t{edits.mask_word(id + 32)} << 32;
    }
  } else if (const int64_t first_word = row.origin / 32; edits.mask_size > first_word) {
    const auto given = static_cast<size_t>(edits.mask_size - first_word) * sizeof(uint32_t);
    std::memcpy(row.shown, static_cast<const uint32_t*>(edits.mask) + first_word,
                std::min(bytes, given));
  }
}

// Adds the tokens that the tables have seen to those that are marked. While a block's counts are in
// the cache, it also stores each patch's id, and starts its `seen`.
void mark_tabled(const RowView row, const Edits edits) {
  const auto end = static_cast<int32_t>(std::min<int64_t>(row.slice.end, edits.counts.size));
  const Slice counts = {edits.counts.data, DType::float32, 0, end};  // Only their bits are moved.
  BlockBuffer buffer;
  uint32_t patch = 0;
  for (int block = 0; block < row.blocks; ++block) {
    const int32_t first = row.first_id(block);
    uint64_t bits = edits.prompt_word(first) | uint64_t{edits.prompt_word(first + 32)} << 32;
    if (first < end) {
      const float* from = read_block(counts, first, 0.0F, buffer);
      prefetch_after(from);
      LOTCAST_UNROLL
      for (int i = 0; i < kBlockSize; i += kLanes) {
        const auto counted = hn::BitCast(kInts, load(from + i)) > hn::Zero(kInts);
        bits |= to_bits(hn::RebindMask(kFloats, counted)) << i;
      }
    }
    for (bits = row.patches.bits[block] |= bits & held_bits(row.slice, first); bits != 0; ++patch) {
      row.patches.ids[patch] = first + pop_lowest(bits);
      row.patches.seen[patch] = edits.seen_in_tables(row.patches.ids[patch]);
    }
  }
}

void mark_edits(const RowView& view, const Edits& edits) {
  const RowView row = view;
  const auto bytes = static_cast<size_t>(row.blocks) * sizeof(uint64_t);
  mark_allowed(row, edits);
  if (row.patches.bits == nullptr) {
    return;
  }
  std::memcpy(row.patches.allowed, row.shown, bytes);
  std::memset(row.patches.bits, 0, bytes);
  edits.each_patch_list([&](const Numbers& ids, int64_t, bool) { mark_ids(row, ids); });
  if (edits.tabled()) {
    mark_tabled(row, edits);
  }
  uint32_t patches = 0;
  for (int block = 0; block < row.blocks; ++block) {
    const uint64_t bits = row.patches.bits[block];
    row.patches.first[block] = patches;
    row.shown[block] &= ~bits;
    patches += static_cast<uint32_t>(__builtin_popcountll(bits));
  }
  row.patches.first[row.blocks] = patches;
}

// Stores each id beside its patch, and updates `seen`: it sets `flag` and adds `step`. Several
// patches are found before any is written, since a load must wait to learn where earlier stores go.
HWY_NOINLINE void note_ids(const RowView row, const Numbers ids, uint32_t flag, uint32_t step) {
  constexpr int kAtOnce = 4;
  const uint32_t spare = row.patches.first[row.blocks];  // It takes the ids of no patch.
  for (int64_t first = 0; first < ids.size; first += kAtOnce) {
    int32_t id[kAtOnce];
    uint32_t patch[kAtOnce];
    LOTCAST_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      id[i] = first + i < ids.size ? ids.id(first + i) : -1;
      patch[i] = row.slice.holds(id[i]) ? row.patch_of(id[i]) : spare;
    }
    LOTCAST_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      row.patches.ids[patch[i]] = id[i];
      row.patches.seen[patch[i]] = (row.patches.seen[patch[i]] | flag) + step;
    }
  }
}

// The CPU's sampling::Patcher.
struct Patcher {
  const RowView row;
  const Edits edits;
  const Patches patches = row.patches;
  const uint32_t size = patches.first[row.blocks];

  // The pass that finds each patch's id also counts it for the penalties.
  void load_masked() const {
    std::fill(patches.seen + (edits.tabled() ? size : 0), patches.seen + size + kLanes, 0);
    edits.each_patch_list([&](Numbers ids, int64_t counted_from, bool in_history) {
      const Numbers counted = ids.from(counted_from);
      ids.size -= counted.size;
      if (ids.size > 0) {
        note_ids(row, ids, in_history ? 1 : 0, 0);
      }
      if (counted.size > 0) {
        note_ids(row, counted, 0, 2);
      }
    });
    for (uint32_t i = 0; i < size; ++i) {
      const int32_t id = patches.ids[i];
      const float either[] = {-kInfinity, row.slice.at(id)};  // No branch on the mask.
      patches.values[i] = either[(patches.allowed[row.block_of(id)] & token_bit(id)) != 0 ? 1 : 0];
    }
    std::fill_n(patches.values + size, kLanes, -kInfinity);
  }

  void add_bias() const {
    for (int64_t i = 0; i < edits.bias_ids.size; ++i) {
      if (const int32_t id = edits.bias_ids.id(i); row.slice.holds(id)) {
        float& value = patches.values[row.patch_of(id)];
        value = numerics::shifted(value, edits.bias_values.real(i));
      }
    }
  }

  void penalise() const {
    const numerics::Penalties penalties = edits.penalties;
    for (uint32_t i = 0; i < size; i += kLanes) {
      store(penalised(load(patches.values + i), penalties, hn::LoadU(kWords, patches.seen + i)),
            patches.values + i);
    }
  }
};

float apply_patches(const RowView& view, const Edits& edits) {
  const Patcher patcher = {view, edits};
  sampling::apply_edits(patcher);
  const RowView row = view;
  float peak = -kInfinity;
  for (uint32_t i = 0; i < patcher.size; ++i) {
    float& max = row.maxima[row.block_of(row.patches.ids[i])];
    max = numerics::larger(max, row.patches.values[i]);
    peak = numerics::larger(peak, row.patches.values[i]);
  }
  return peak;
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
