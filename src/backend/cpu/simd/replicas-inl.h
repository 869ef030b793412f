// The per-token loops of expert routing that gain from wide vectors.
#if defined(LOTCAST_SIMD_REPLICAS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_REPLICAS_INL_H
#undef LOTCAST_SIMD_REPLICAS_INL_H
#else
#define LOTCAST_SIMD_REPLICAS_INL_H
#endif

#include "arrays/checks.h"
#include "backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

template <class Use>
HWY_INLINE auto with_ids(const Numbers& ids, const Use& use) {
  return ids.wide ? use(static_cast<const int64_t*>(ids.data))
                  : use(static_cast<const int32_t*>(ids.data));
}

bool ids_within(const Numbers& ids, int64_t limit) {
  return with_ids(ids, [&](const auto* first) LOTCAST_INLINE_LAMBDA {
    return ids.stride == 1 ? arrays::all_within(first, ids.size, 1, limit)
                           : arrays::all_within(first, ids.size, ids.stride, limit);
  });
}

bool all_shares(const float* values, int64_t size) {
  int inside = 1;
  for (int64_t i = 0; i < size; ++i) {
    inside &= static_cast<int>(values[i] >= 0) & static_cast<int>(values[i] <= 1);
  }
  return inside != 0;
}

// Inverts each expert's CDF: the replica's index is the number of running sums that the target
// reaches, counted four at a time. kShort means that the table's width is 4.
template <bool kShort, class Id>
HWY_NOINLINE void draw_run(const ReplicaTable table, const Id* ids, int64_t size, int64_t stride,
                           const float* uniforms, Id* out, int64_t out_stride) {
  const hn::FixedTag<float, 4> four;
  const int64_t width = kShort ? 4 : table.width;
  LOTCAST_UNROLL
  for (int64_t i = 0; i < size; ++i) {
    const int64_t row = ids[i * stride] + 1;
    const auto target = hn::Set(four, uniforms[i] * table.totals[row]);
    size_t copy = 0;
    for (int64_t j = 0; j < width; j += 4) {
      copy += hn::CountTrue(four, hn::LoadU(four, table.sums + row * width + j) <= target);
    }
    out[i * out_stride] = table.slots[row * (width + 1) + copy];
  }
}

void draw_replicas(const ReplicaTable& table, const Numbers& ids, const float* uniforms, void* out,
                   int64_t out_stride) {
  with_ids(ids, [&]<class Id>(const Id* first) LOTCAST_INLINE_LAMBDA {
    (table.width == 4 ? draw_run<true, Id>
                      : draw_run<false, Id>)(table, first, ids.size, ids.stride, uniforms,
                                             static_cast<Id*>(out), out_stride);
  });
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
