// Reads a caller's array, whatever its element type.
#pragma once

#include <limits>

#include "lotcast/view.h"
#include "numerics/scalar.h"

namespace lotcast::arrays {

// A number of a known type. The three readers below take its address, or anything else that has an
// overload of this.
template <class T>
LOTCAST_HD T read_as(const void* from) {
  return *static_cast<const T*>(from);
}

// The 64 bits of an integer, with the sign extended if it has one.
template <class Source>
LOTCAST_HD uint64_t read_bits(Source from, DType dtype) {
  if (dtype == DType::int32) {
    return static_cast<uint64_t>(int64_t{read_as<int32_t>(from)});
  }
  if (dtype == DType::boolean) {
    return read_as<uint8_t>(from) != 0 ? 1 : 0;
  }
  return dtype == DType::uint32 ? read_as<uint32_t>(from) : read_as<uint64_t>(from);
}

// An unsigned value past the signed range reads as the largest signed one.
template <class Source>
LOTCAST_HD int64_t read_integer(Source from, DType dtype) {
  const auto value = static_cast<int64_t>(read_bits(from, dtype));
  return dtype == DType::uint64 && value < 0 ? std::numeric_limits<int64_t>::max() : value;
}

template <class Source>
LOTCAST_HD double read_real(Source from, DType dtype) {
  switch (dtype) {
    case DType::float64:
      return read_as<double>(from);
    case DType::float32:
      return read_as<float>(from);
    case DType::bfloat16:
      return numerics::widen_bfloat(read_as<uint16_t>(from));
    case DType::float16:
      return numerics::widen_half(read_as<uint16_t>(from));
    default:
      return static_cast<double>(read_integer(from, dtype));
  }
}

// A view as rows and columns. A view with one dimension serves every row.
struct Matrix {
  const char* data = nullptr;
  DType dtype = DType::int32;
  int64_t rows = 0;  // As stored: 1 if shared.
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  int gpu = kHost;

  Matrix() = default;
  // For a view of at most two dimensions. An absent one has no columns.
  LOTCAST_HD explicit Matrix(const View& view)
      : data(static_cast<const char*>(view.data)),
        dtype(view.dtype),
        rows(view.shape.count == 2 ? view.shape[0] : 1),
        columns(view.shape.count > 0 ? view.shape.back() : int64_t{view.present}),
        row_stride(rows > 1 ? view.strides[0] : 0),
        column_stride(view.shape.count > 0 ? view.strides.back() : 1),
        gpu(view.location.gpu) {}

  View view() const {
    return View(data, dtype, {rows, columns}, {row_stride, column_stride}).at({gpu});
  }

  LOTCAST_HD const void* address(int64_t row, int64_t column = 0) const {
    return data + (row * row_stride + column * column_stride) * size_of(dtype);
  }
  LOTCAST_HD Matrix one_row(int64_t row) const {
    Matrix one = *this;
    one.data = static_cast<const char*>(address(row));
    one.rows = 1;
    return one;
  }
  LOTCAST_HD int64_t integer(int64_t row, int64_t column) const {
    return read_integer(address(row, column), dtype);
  }
  LOTCAST_HD double real(int64_t row, int64_t column) const {
    return read_real(address(row, column), dtype);
  }
};

// How many matrices a view holds: one, unless it has a third dimension in front.
LOTCAST_HD int64_t matrices_in(const View& view) {
  return view.shape.count == 3 ? view.shape[0] : 1;
}

// One matrix of a view that may have a dimension in front.
LOTCAST_HD Matrix matrix_at(const View& view, int64_t index) {
  if (view.shape.count < 3) {
    return Matrix(view);
  }
  Matrix matrix(view);
  matrix.data += index * view.strides[0] * size_of(view.dtype);
  matrix.rows = view.shape[1];
  matrix.row_stride = view.strides[1];
  return matrix;
}

// One row of a matrix of 32- or 64-bit numbers, which is quicker to read than the matrix.
struct Numbers {
  const void* data = nullptr;
  bool wide = false;
  int64_t size = 0;
  int64_t stride = 1;

  // The entries from index `first` on.
  LOTCAST_HD Numbers from(int64_t first) const {
    first = numerics::larger<int64_t>(numerics::smaller(first, size), 0);
    return {static_cast<const char*>(data) + first * stride * (wide ? 8 : 4), wide, size - first,
            stride};
  }

  // A negative id stays negative, however many bits it has.
  LOTCAST_HD int32_t id(int64_t i) const {
    return wide ? static_cast<int32_t>(
                      numerics::larger<int64_t>(static_cast<const int64_t*>(data)[i * stride], -1))
                : static_cast<const int32_t*>(data)[i * stride];
  }
  LOTCAST_HD float real(int64_t i) const {
    return wide ? static_cast<float>(static_cast<const double*>(data)[i * stride])
                : static_cast<const float*>(data)[i * stride];
  }
};

LOTCAST_HD Numbers numbers(const Matrix& matrix, int64_t row) {
  return {matrix.address(row), size_of(matrix.dtype) == 8, matrix.columns, matrix.column_stride};
}

// Whether `id` is in [0, limit), or is the -1 that pads.
LOTCAST_HD bool is_id(int64_t id, int64_t limit) {
  return id >= -1 && id < limit;
}

}  // namespace lotcast::arrays
