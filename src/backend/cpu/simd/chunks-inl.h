// Passes over rows of probabilities: the sums of chunks (512 entries each), in the order that
// sampling/cdf.h fixes, and the residual of rejection sampling.
#if defined(LOTCAST_SIMD_CHUNKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_CHUNKS_INL_H
#undef LOTCAST_SIMD_CHUNKS_INL_H
#else
#define LOTCAST_SIMD_CHUNKS_INL_H
#endif

#include "backend/cpu/simd/block-inl.h"
#include "sampling/cdf.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

constexpr int kColumnVectors = sampling::kChunkColumns / kWideLanes;

HWY_INLINE double fold_columns(Doubles (&columns)[kColumnVectors]) {
  LOTCAST_UNROLL
  for (int half = kColumnVectors / 2; half > 0; half /= 2) {
    LOTCAST_UNROLL
    for (int i = 0; i < half; ++i) {
      columns[i] = columns[i] + columns[i + half];
    }
  }
  double lanes[kWideLanes];
  hn::StoreU(columns[0], kDoubles, lanes);
  LOTCAST_UNROLL
  for (int half = kWideLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) {
      lanes[i] += lanes[i + half];
    }
  }
  return lanes[0];
}

bool sum_chunks(const Slice& given, int begin, int end, double* sums) {
  const Slice slice = given;
  const hn::Rebind<float, decltype(kDoubles)> half_vector;
  Floats lowest = floats(0.0F);
  BlockBuffer buffer;
  for (int chunk = begin; chunk < end; ++chunk) {
    Doubles columns[kColumnVectors];
    LOTCAST_UNROLL
    for (Doubles& column : columns) {
      column = hn::Zero(kDoubles);
    }
    const int32_t last = std::min(slice.end, (chunk + 1) * sampling::kChunkSize);
    for (int32_t id = chunk * sampling::kChunkSize; id < last; id += kBlockSize) {
      const float* values = read_block(slice, id, 0.0F, buffer);
      LOTCAST_UNROLL
      for (int i = 0; i < 2 * kColumnVectors; ++i) {
        Doubles& column = columns[i % kColumnVectors];
        column = column + hn::PromoteTo(kDoubles, hn::LoadU(half_vector, values + i * kWideLanes));
      }
      Floats block_lowest = load(values);
      for (int i = kLanes; i < kBlockSize; i += kLanes) {
        block_lowest = hn::Min(block_lowest, load(values + i));
      }
      lowest = hn::Min(lowest, block_lowest);
    }
    sums[chunk] = fold_columns(columns);
  }
  return !(lowest_lane(lowest) < 0.0F);  // A NaN may hide a negative here, but shows in the sum.
}

void subtract(const Slice& given, double factor, float* from) {
  const Slice slice = given;
  BlockBuffer buffer;
  for (int32_t id = 0; id < slice.end; id += kBlockSize) {
    const float* values = read_block(slice, id, 0.0F, buffer);
    for (int i = 0; i < std::min(kBlockSize, slice.end - id); ++i) {
      from[id + i] = sampling::residual_of(from[id + i], values[i], factor);
    }
  }
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
