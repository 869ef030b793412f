// The borrowed logits that a back end makes a row of.
#pragma once

#include <algorithm>

#include "arrays/matrix.h"

namespace lotcast::sampling {

// The logits of ids [begin, end). `data` points at the first of them.
struct Slice {
  const void* data = nullptr;
  DType dtype = DType::float32;
  int32_t begin = 0;
  int32_t end = 0;

  LOTCAST_HD bool holds(int32_t id) const {
    return static_cast<uint32_t>(id - begin) < static_cast<uint32_t>(end - begin);
  }
  LOTCAST_HD float at(int32_t id) const {
    assert(holds(id));
    if (dtype == DType::float32) {
      return static_cast<const float*>(data)[id - begin];
    }
    const uint16_t bits = static_cast<const uint16_t*>(data)[id - begin];
    return dtype == DType::bfloat16 ? numerics::widen_bfloat(bits) : numerics::widen_half(bits);
  }
};

// A row of the batch, or one node of it with the drafts that lead there.
struct Node {
  int64_t row;
  int64_t node = 0;
  arrays::Numbers path{};
  int64_t first = 0;  // Where the row's nodes begin, if the logits are flat.
};

// A piece: ids [begin, end) of some consecutive rows of the batch.
struct Rows {
  const char* data = nullptr;
  DType dtype = DType::float32;
  int64_t row_stride = 0;
  int64_t node_stride = 0;
  int64_t first_row = 0;
  int64_t count = 0;
  int32_t begin = 0;
  int32_t end = 0;
  bool flat = false;  // A row's nodes begin at its Node::first, and `row_stride` is 0.

  // The same piece without its padding, which is the ids from `vocab` on.
  Rows upto(int32_t vocab) const {
    Rows rows = *this;
    rows.end = std::clamp(vocab, begin, end);
    return rows;
  }

  LOTCAST_HD Slice slice(const Node& at) const {
    const int64_t offset =
        (at.row - first_row) * row_stride + (at.node + (flat ? at.first : 0)) * node_stride;
    return {data + offset * size_of(dtype), dtype, begin, end};
  }
};

}  // namespace lotcast::sampling
