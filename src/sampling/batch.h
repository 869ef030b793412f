// A call's logits or probabilities, whole or in pieces.
#pragma once

#include "arrays/checks.h"
#include "lotcast/mesh.h"
#include "lotcast/options.h"
#include "sampling/slice.h"

namespace lotcast::sampling {

// The checked input. It is one array, or pieces that tile it by rows and by ids.
struct Batch {
  const Logits* logits;
  Dims dims;  // The logits' shape, or for flat ones the shape that they would have if padded.
  Rows only;  // The one piece of a plain array.
  std::span<const Rows> spread;  // Otherwise all the pieces: by first row, and then by first id.
  int shards = 1;                // How many shards of each row this process holds.

  const Dims& shape() const { return dims; }
  int64_t rows() const { return shape().count > 1 ? shape()[0] : 1; }
  int64_t nodes() const { return shape().count == 3 ? shape()[1] : 1; }
  std::span<const Rows> pieces() const { return spread.empty() ? std::span(&only, 1) : spread; }

  // The piece that holds one shard of a row.
  const Rows& piece(int64_t row, int shard) const {
    size_t index = shard;
    while (index + shards < spread.size() && spread[index + shards].first_row <= row) {
      index += shards;
    }
    return pieces()[index];
  }
};

// With `has_nodes` the shape must be [B, nodes, V], and otherwise [B, V] or [V].
void check_shape(const char* operation, const char* name, const Dims& shape, bool has_nodes);

// Checks that rows can be read with no copy: float32 or 16-bit floats, in adjacent columns.
void check_memory(const char* operation, const char* name, const View& view);

// `first_id` is the token id of a plain array's first column. If the logits come in pieces, they
// are listed in `room`, which must outlive the Batch.
Batch check_batch(const char* operation, const char* name, const Logits& logits, bool has_nodes,
                  int64_t first_id, std::vector<Rows>& room);

// Returns a batch of flat logits, `[N, V]`, as one of this shape, `[B, nodes, V]`.
Batch unflattened(Batch flat, const Dims& shape, std::vector<Rows>& room);

}  // namespace lotcast::sampling
