// A view of a router's expert ids, or of the slots that they are sent to. The shape is `[tokens,
// k]` or `[tokens]`, and the type is int32 or int64.
#pragma once

#include "arrays/matrix.h"

namespace lotcast::balance {

// Entries are indexed in row-major order.
struct IdArray {
  void* data;
  bool wide;  // Whether the type is int64.
  int64_t rows;
  uint32_t columns;
  int64_t row_stride, column_stride;
  bool packed;  // Whether entry i is at i * column_stride, which saves a division.

  IdArray(const View& view)
      : data(const_cast<void*>(view.data)),
        wide(view.dtype == DType::int64),
        rows(view.shape[0]),
        columns(view.shape.count == 2 ? static_cast<uint32_t>(view.shape[1]) : 1),
        row_stride(view.strides[0]),
        column_stride(view.strides.back()),
        packed(row_stride == columns * column_stride) {}

  LOTCAST_HD int size() const { return static_cast<int>(rows * columns); }
  LOTCAST_HD int64_t offset(uint32_t i) const {
    return packed ? i * column_stride : i / columns * row_stride + i % columns * column_stride;
  }
  LOTCAST_HD int64_t get(uint32_t i) const {
    return wide ? static_cast<const int64_t*>(data)[offset(i)]
                : static_cast<const int32_t*>(data)[offset(i)];
  }
  LOTCAST_HD void set(uint32_t i, int32_t slot) const {
    if (wide) {
      static_cast<int64_t*>(data)[offset(i)] = slot;
    } else {
      static_cast<int32_t*>(data)[offset(i)] = slot;
    }
  }
};

}  // namespace lotcast::balance
