// Checks and reads the arrays that callers pass, whatever their element type.
#pragma once

#include <algorithm>
#include <limits>

#include "check/fail.h"
#include "rules/scalar.h"

namespace lotcast::check {

inline bool is_integer(DType dtype) {
  return dtype >= DType::int32;
}

inline void require_integers(const char* operation, const char* name, DType dtype) {
  if (!is_integer(dtype)) {
    fail<TypeError>(operation, name, " must be of an integer type, but is ", dtype);
  }
}

// The 64 bits of an integer, with the sign extended if it has one.
inline uint64_t read_bits(const void* from, DType dtype) {
  if (dtype == DType::int32) {
    return static_cast<uint64_t>(int64_t{*static_cast<const int32_t*>(from)});
  }
  return dtype == DType::uint32 ? *static_cast<const uint32_t*>(from)
                                : *static_cast<const uint64_t*>(from);
}

// An unsigned value past the signed range reads as the largest signed one.
inline int64_t read_integer(const void* from, DType dtype) {
  const auto value = static_cast<int64_t>(read_bits(from, dtype));
  return dtype == DType::uint64 && value < 0 ? std::numeric_limits<int64_t>::max() : value;
}

inline double read_real(const void* from, DType dtype) {
  switch (dtype) {
    case DType::float64:
      return *static_cast<const double*>(from);
    case DType::float32:
      return *static_cast<const float*>(from);
    case DType::bfloat16:
      return rules::widen_bfloat(*static_cast<const uint16_t*>(from));
    case DType::float16:
      return rules::widen_half(*static_cast<const uint16_t*>(from));
    default:
      return static_cast<double>(read_integer(from, dtype));
  }
}

// A view as rows and columns. One of a single dimension serves every row.
struct Matrix {
  const char* data = nullptr;
  DType dtype = DType::int32;
  int64_t rows = 0;  // As stored: 1 if shared.
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  Matrix() = default;
  // For a view of at most two dimensions.
  explicit Matrix(const View& view)
      : data(static_cast<const char*>(view.data)),
        dtype(view.dtype),
        rows(view.shape.count == 2 ? view.shape[0] : 1),
        columns(view.shape.count > 0 ? view.shape.back() : 1),
        row_stride(rows > 1 ? view.strides[0] : 0),
        column_stride(view.shape.count > 0 ? view.strides.back() : 1) {}

  const void* address(int64_t row, int64_t column = 0) const {
    return data + (row * row_stride + column * column_stride) * size_of(dtype);
  }
  int64_t integer(int64_t row, int64_t column) const {
    return read_integer(address(row, column), dtype);
  }
  double real(int64_t row, int64_t column) const { return read_real(address(row, column), dtype); }
};

// One matrix of a view that may have a dimension in front.
inline Matrix matrix_at(const View& view, int64_t index) {
  if (view.shape.count < 3) {
    return Matrix(view);
  }
  return Matrix(
      View(static_cast<const char*>(view.data) + index * view.strides[0] * size_of(view.dtype),
           view.dtype, {view.shape[1], view.shape[2]}, {view.strides[1], view.strides[2]}));
}

// Takes `[rows, n]`, or `[n]` or `[1, n]` for every row. An absent view has no columns.
inline Matrix per_row_lists(const char* operation, const char* name, const View& view,
                            int64_t rows) {
  if (!view.present) {
    return {};
  }
  const Dims& shape = view.shape;
  if (shape.count != 1 && (shape.count != 2 || (shape[0] != rows && shape[0] != 1))) {
    fail(operation, name, " must have shape [", rows, ", n] or [n], but has ", shape);
  }
  return Matrix(view);
}

template <class Id>
bool all_within(const Id* ids, int64_t size, int64_t stride, int64_t limit) {
  // One unsigned comparison covers [-1, limit), in a loop that vectorises.
  using Unsigned = std::make_unsigned_t<Id>;
  const Unsigned pad = std::is_signed_v<Id> ? 1 : 0;
  const auto last = static_cast<Unsigned>(limit - 1 + pad);
  Unsigned outside = 0;
  for (int64_t i = 0; i < size; ++i) {
    const auto id = static_cast<Unsigned>(static_cast<Unsigned>(ids[i * stride]) + pad);
    outside |= id | (last - id);
  }
  return outside >> (8 * sizeof(Id) - 1) == 0;
}

// Calls `use` with a pointer of the array's own integer type.
template <class Use>
auto with_integers(const void* data, DType dtype, const Use& use) {
  switch (dtype) {
    case DType::int32:
      return use(static_cast<const int32_t*>(data));
    case DType::uint32:
      return use(static_cast<const uint32_t*>(data));
    case DType::uint64:
      return use(static_cast<const uint64_t*>(data));
    default:
      return use(static_cast<const int64_t*>(data));
  }
}

// Every id must be below `limit`, or -1.
inline void require_ids(const char* operation, const char* name, const Matrix& ids, int64_t limit) {
  if (ids.columns == 0 || ids.rows == 0) {
    return;
  }
  require_integers(operation, name, ids.dtype);
  for (int64_t row = 0; row < ids.rows; ++row) {
    const bool fine = with_integers(ids.address(row), ids.dtype, [&](const auto* first) {
      return ids.column_stride == 1 ? all_within(first, ids.columns, 1, limit)
                                    : all_within(first, ids.columns, ids.column_stride, limit);
    });
    for (int64_t column = 0; !fine && column < ids.columns; ++column) {
      if (const int64_t id = ids.integer(row, column); id < -1 || id >= limit) {
        fail(operation, name, " must hold ids in [0, ", limit, ") or -1 to pad, but row ", row,
             " has ", id, " at column ", column);
      }
    }
  }
}

// A result array, of exactly the type and shape that the call writes.
template <class T>
class Output {
 public:
  Output() = default;
  // The first `batch_axes` axes, 0 or 1, are the batch.
  Output(const char* operation, const char* name, const MutableView& view, const Dims& shape,
         int batch_axes)
      : data_(static_cast<T*>(view.data)) {
    if (!view.present) {
      fail(operation, name, " is missing: it must be ", dtype_of<T>(), " of shape ", shape);
    }
    if (view.dtype != dtype_of<T>()) {
      fail<TypeError>(operation, name, " must be ", dtype_of<T>(), ", but is ", view.dtype);
    }
    if (view.shape != shape) {
      fail(operation, name, " must have shape ", shape, ", but has ", view.shape);
    }
    for (int axis = 0; axis < shape.count; ++axis) {
      if (view.strides[axis] == 0 && shape[axis] > 1 && shape.product() > 0) {
        fail(operation, name, " must not repeat its elements, but axis ", axis, " has stride 0");
      }
      strides_[axis + 1 - batch_axes] = view.strides[axis];
    }
  }

  T& operator()(int64_t row, int64_t j = 0, int64_t k = 0) const {
    return data_[row * strides_[0] + j * strides_[1] + k * strides_[2]];
  }

 private:
  T* data_ = nullptr;
  std::array<int64_t, 4> strides_{};
};

inline Dims appended(Dims dims, int64_t extent) {
  dims.push_back(extent);
  return dims;
}

inline Dims leading(const Dims& dims) {
  Dims rest;
  for (int axis = 0; axis < dims.count - 1; ++axis) {
    rest.push_back(dims[axis]);
  }
  return rest;
}

inline void require_adjacent_columns(const char* operation, const char* name, const View& view) {
  if (view.shape.product() > 0 && view.shape.back() > 1 && view.strides.back() != 1) {
    fail(operation, name, " must have adjacent columns, but their stride is ", view.strides.back());
  }
}

}  // namespace lotcast::check
