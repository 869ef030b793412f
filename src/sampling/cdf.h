// Inverts a CDF in id order, through the sums of chunks.
//
// The order of additions is fixed, so every back end gets the same token. All are float64, since
// float32's error at one heavy token would shift a whole tail of light ones. A chunk is 16 rows of
// 32 columns: each column is summed downward, then the upper half of the columns is added onto the
// lower half until one is left. Chunks, and then the tokens of one chunk, add up in id order.
#pragma once

#include "lotcast/options.h"
#include "numerics/floats.h"

namespace lotcast::sampling {

inline constexpr int kChunkSize = 512;
inline constexpr int kChunkColumns = 32;

LOTCAST_HD int chunks_of(int size) {
  return (size + kChunkSize - 1) / kChunkSize;
}

LOTCAST_HD double total_of(const double* sums, int size) {
  double total = 0;
  for (int chunk = 0; chunk < chunks_of(size); ++chunk) {
    total += sums[chunk];
  }
  return total;
}

// Where the running sum reaches a target in (0, total].
struct Crossing {
  int first_id;    // Of the chunk.
  double running;  // The sum before it.
};

LOTCAST_HD Crossing find_chunk(const double* sums, double target) {
  double running = 0;
  int chunk = 0;
  for (; running + sums[chunk] < target; ++chunk) {
    running += sums[chunk];
  }
  return {chunk * kChunkSize, running};
}

// The first token whose running sum reaches the target. It never has probability 0: if rounding
// keeps the chunk's tokens short of the chunk's own sum, the last positive one is drawn.
template <class Probability>
LOTCAST_HD int find_token(Crossing chunk, int size, double target, const Probability& probability) {
  const int end = numerics::smaller(size, chunk.first_id + kChunkSize);
  int id = chunk.first_id;
  for (; id < end - 1; ++id) {
    chunk.running += probability(id);
    if (chunk.running >= target) {
      return id;
    }
  }
  while (probability(id) == 0) {
    --id;
  }
  return id;
}

LOTCAST_HD Status status_of_total(double total, bool has_negative) {
  if (has_negative || !(total < numerics::kInfinity)) {
    return Status::bad_probability;
  }
  return total == 0 ? Status::nothing_to_draw : Status::ok;
}

// What rejection sampling redraws from: max(p - q, 0), where q is `drafted` times `factor`.
LOTCAST_HD float residual_of(float p, float drafted, double factor) {
  return numerics::larger(p - static_cast<float>(drafted * factor), 0.0F);
}

}  // namespace lotcast::sampling
