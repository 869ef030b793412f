// Writes out a whole kept set, as probabilities or as a mask.
#if defined(LOTCAST_SIMD_WRITE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_WRITE_INL_H
#undef LOTCAST_SIMD_WRITE_INL_H
#else
#define LOTCAST_SIMD_WRITE_INL_H
#endif

#include "backend/cpu/simd/tally-inl.h"
#include "sampling/distribution.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

void write_probabilities(const RowView& view, const Scale& given_scale, Key floor, float share,
                         float* out) {
  const RowView row = view;
  const Scale scale = given_scale;
  const Gate gate(floor);
  BlockBuffer buffer;
  BlockBuffer last;
  for (int block = 0; block < row.blocks; ++block) {
    const int32_t first_id = row.first_id(block);
    const bool whole = first_id + kBlockSize <= row.slice.end;
    float* to = whole ? out + first_id : last.values;
    if (row.maxima[block] < gate.least()) {
      for (int i = 0; i < kBlockSize; i += kLanes) {
        store(floats(0.0F), to + i);
      }
    } else {
      const float* logits = open_block(row, block, buffer);
      const float* least = gate.thresholds(first_id);
      Floats values[kVectorsPerBlock];  // Stored last, since a store may alias the next load.
      for_each_exponent(scale, logits, [&](int i, Floats logit, Floats x) LOTCAST_INLINE_LAMBDA {
        values[i / kLanes] = hn::IfThenElseZero(logit >= load(least + i), probability(x, share));
      });
      for (int i = 0; i < kBlockSize; i += kLanes) {
        store(values[i / kLanes], to + i);
      }
    }
    if (!whole) {
      std::copy_n(last.values, row.slice.end - first_id, out + first_id);
    }
  }
}

// With no filter, each weight is worked out once: it is stored as it is summed, and scaled later.
void write_whole_distribution(const RowView& view, const Scale& given_scale, float* out) {
  const RowView row = view;
  const Scale scale = given_scale;
  const int whole = row.slice.end / kBlockSize;
  MassSum sum(scale);
  BlockBuffer buffer;
  BlockBuffer last;
  for (int block = 0; block < row.blocks; ++block) {
    Floats weights[kVectorsPerBlock];
    for_each_exponent(scale, open_block(row, block, buffer),
                      [&](int i, Floats, Floats x) LOTCAST_INLINE_LAMBDA {
                        weights[i / kLanes] = weight_of(x);
                        sum.add(split_weight(weights[i / kLanes] * floats(0x1p20F)));
                      });
    sum.end_block();
    for (int i = 0; i < kBlockSize; i += kLanes) {
      store(weights[i / kLanes], (block < whole ? out + block * kBlockSize : last.values) + i);
    }
  }
  const float share = sampling::share_of(sampling::weight_in(sum.total()));
  for (int i = 0; i < whole * kBlockSize; i += kLanes) {
    store(load(out + i) * floats(share), out + i);
  }
  std::transform(last.values, last.values + row.slice.end % kBlockSize, out + whole * kBlockSize,
                 [share](float weight) { return weight * share; });
}

void write_kept(const RowView& view, Key floor, uint32_t* out) {
  const RowView row = view;
  const Gate gate(floor);
  const int size = (row.slice.end + 31) / 32;
  std::fill_n(out, size, 0);
  BlockBuffer buffer;
  BlocksReaching blocks(row, gate.least());
  for (int block = blocks.next(); block >= 0; block = blocks.next()) {
    const uint64_t bits = gate.passing(open_block(row, block, buffer), row.first_id(block));
    out[2 * block] = static_cast<uint32_t>(bits);
    if (2 * block + 1 < size) {
      out[2 * block + 1] = static_cast<uint32_t>(bits >> 32);
    }
  }
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
