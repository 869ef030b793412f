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

// Marks the tokens that the tables have seen. Counts are read as a row of floats would be.
void mark_tabled(const RowView row, const Edits edits) {
  const auto end = static_cast<int32_t>(std::min<int64_t>(row.slice.end, edits.counts.size));
  const Slice counts = {edits.counts.data, DType::float32, 0, end};
  BlockBuffer buffer;
  for (int block = 0; block < row.blocks; ++block) {
    const int32_t id = row.first_id(block);
    uint64_t bits = edits.prompt_word(id) | uint64_t{edits.prompt_word(id + 32)} << 32;
    if (id < end) {
      const float* from = read_block(counts, id, 0.0F, buffer);
      LOTCAST_UNROLL
      for (int i = 0; i < kBlockSize; i += kLanes) {
        const auto counted = hn::BitCast(kInts, load(from + i)) > hn::Zero(kInts);
        bits |= to_bits(hn::RebindMask(kFloats, counted)) << i;
      }
    }
    row.patches.bits[block] = bits & held_bits(row.slice, id);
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
  if (edits.tabled()) {
    mark_tabled(row, edits);
  } else {
    std::memset(row.patches.bits, 0, bytes);
  }
  edits.each_patch_list([&](const Numbers& ids, int64_t, bool) { mark_ids(row, ids); });
  uint32_t patches = 0;
  for (int block = 0; block < row.blocks; ++block) {
    const uint64_t bits = row.patches.bits[block];
    row.patches.first[block] = patches;
    row.shown[block] &= ~bits;
    patches += static_cast<uint32_t>(__builtin_popcountll(bits));
  }
  row.patches.first[row.blocks] = patches;
}

// Stores each id beside its patch and updates `seen`, counting the ids from `generated_from` on.
void note_ids(const RowView row, const Numbers ids, int64_t generated_from, uint32_t in_history) {
  for (int64_t i = 0; i < ids.size; ++i) {
    const int32_t id = ids.id(i);
    if (row.slice.holds(id)) {
      const uint32_t patch = row.patch_of(id);
      row.patches.ids[patch] = id;
      row.patches.seen[patch] =
          (row.patches.seen[patch] | in_history) + (i < generated_from ? 0 : 2);
    }
  }
}

// Stores every patch's id, and starts `seen` at what the tables say.
void note_tabled(const RowView row, const Edits edits) {
  int32_t* id = row.patches.ids;
  for (int block = 0; block < row.blocks; ++block) {
    for (uint64_t bits = row.patches.bits[block]; bits != 0;) {
      *id++ = row.first_id(block) + pop_lowest(bits);
    }
  }
  std::transform(row.patches.ids, id, row.patches.seen,
                 [&](int32_t one) { return edits.seen_in_tables(one); });
}

// The CPU's sampling::Patcher.
struct Patcher {
  const RowView row;
  const Edits edits;
  const Patches patches = row.patches;
  const uint32_t size = patches.first[row.blocks];

  // The pass that finds each patch's id also counts it for the penalties.
  void load_masked() const {
    std::fill_n(patches.seen, size + kLanes, 0);
    if (edits.tabled()) {
      note_tabled(row, edits);
    }
    edits.each_patch_list([&](const Numbers& ids, int64_t counted_from, bool in_history) {
      note_ids(row, ids, counted_from, in_history ? 1 : 0);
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
