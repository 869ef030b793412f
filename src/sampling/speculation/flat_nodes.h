// Logits that are flat, `[N, V]`: each row's nodes follow those of the row before, with no padding.
#pragma once

#include "arrays/matrix.h"

namespace lotcast::sampling {

// The nearest number in [0, most].
LOTCAST_HD int64_t clamped(int64_t number, int64_t most) {
  return numerics::larger<int64_t>(numerics::smaller(number, most), 0);
}

struct FlatNodes {
  arrays::Matrix offsets;  // Empty if the logits are `[B, most, V]`.
  int64_t total;           // N.
  int64_t most;            // The most nodes that a row may have.

  LOTCAST_HD int64_t offset(int64_t row) const { return offsets.integer(0, row); }

  // A kernel may use these two before it has refused bad offsets, so they stay within the logits.
  LOTCAST_HD int64_t first(int64_t row) const {
    return offsets.columns > 0 ? clamped(offset(row), total - 1) : 0;
  }
  LOTCAST_HD int64_t count(int64_t row) const {
    return offsets.columns > 0 ? clamped(clamped(offset(row + 1), total) - first(row), most) : most;
  }

  // Whether a row has from one to `most` nodes, and leaves one for each row on either side.
  LOTCAST_HD bool admits(int64_t row) const {
    const int64_t after = offsets.columns - 2 - row;
    const int64_t begin = offset(row);
    const int64_t end = offset(row + 1);
    return (row == 0 ? begin == 0 : begin >= row) &&
           (after == 0 ? end == total : end <= total - after) && begin < end && end - begin <= most;
  }
};

}  // namespace lotcast::sampling
