// A row is cut into blocks of 64 ids. The one full read of a row records each block's maximum, and
// later passes open only the blocks whose maximum says that they matter.
#pragma once

#include "numerics/noise.h"
#include "sampling/slice.h"

namespace lotcast::sampling {

using numerics::kBlockSize;

// The blocks that a slice touches. They are aligned to token ids, not to the slice, so that a
// token has the same block and the same noise however the row is sharded.
struct Blocks {
  Slice slice;
  int32_t origin;  // The first id of block 0. Blocks share a Philox counter in aligned pairs.
  int32_t blocks;

  LOTCAST_HD explicit Blocks(const Slice& slice)
      : slice(slice),
        origin(slice.begin / (2 * kBlockSize) * (2 * kBlockSize)),
        blocks((slice.end - origin + kBlockSize - 1) / kBlockSize) {}

  LOTCAST_HD int32_t first_id(int block) const { return origin + block * kBlockSize; }
  LOTCAST_HD int block_of(int32_t id) const {
    return static_cast<int>(static_cast<uint32_t>(id - origin) / kBlockSize);
  }

  // How many entries a per-block array needs for any slice of this width. An unaligned slice
  // touches up to three more blocks than its width fills, and running counts need one more entry.
  LOTCAST_HD static int room_for(int64_t width) { return static_cast<int>(width / kBlockSize + 4); }
};

}  // namespace lotcast::sampling
