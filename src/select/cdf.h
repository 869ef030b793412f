// Inverts a CDF in id order, through the sums of chunks.
//
// The order of additions is fixed, so every back end gets the same token. All are float64, since
// float32's error at one heavy token would shift a whole tail of light ones. A chunk is 16 rows of
// 32 columns: each column is summed downward, then the upper half of the columns is added onto the
// lower half until one is left. Chunks, and then the tokens of one chunk, add up in id order.
#pragma once

#include "rules/portable.h"

namespace lotcast::select {

inline constexpr int kChunkSize = 512;
inline constexpr int kChunkColumns = 32;

LOTCAST_SHARED int chunks_of(int size) {
  return (size + kChunkSize - 1) / kChunkSize;
}

LOTCAST_SHARED double total_of(const double* sums, int size) {
  double total = 0;
  for (int chunk = 0; chunk < chunks_of(size); ++chunk) {
    total += sums[chunk];
  }
  return total;
}

// The first token whose running sum reaches `target`, in (0, total]. Never a token at 0: if
// rounding keeps a chunk's tokens short of the chunk's own sum, its last positive one is drawn.
template <class Probability>
LOTCAST_SHARED int invert_cdf(const double* sums, int size, double target,
                              const Probability& probability) {
  double running = 0;
  int chunk = 0;
  for (; running + sums[chunk] < target; ++chunk) {
    running += sums[chunk];
  }
  const int end = rules::smaller(size, (chunk + 1) * kChunkSize);
  int id = chunk * kChunkSize;
  for (; id < end - 1; ++id) {
    running += probability(id);
    if (running >= target) {
      return id;
    }
  }
  while (probability(id) == 0) {
    --id;
  }
  return id;
}

}  // namespace lotcast::select
