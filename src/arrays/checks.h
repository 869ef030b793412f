// Checks the arrays that callers pass.
#pragma once

#include <algorithm>

#include "arrays/fail.h"
#include "arrays/matrix.h"

namespace lotcast::arrays {

inline bool is_integer(DType dtype) {
  return dtype >= DType::int32 && dtype <= DType::uint64;
}

inline void require_integers(const char* operation, const char* name, DType dtype) {
  if (!is_integer(dtype)) {
    fail<TypeError>(operation, name, " must be of an integer type, but is ", dtype);
  }
}

inline void require_numbers(const char* operation, const char* name, DType dtype) {
  if (dtype == DType::boolean) {
    fail<TypeError>(operation, name, " must hold numbers, but is bool");
  }
}

inline std::string memory_of(int gpu) {
  return gpu == kHost ? "in host memory" : text("on GPU ", gpu);
}

inline void require_at(const char* operation, const char* name, int actual, int gpu) {
  if (actual != gpu) {
    fail<TypeError>(operation, name, " must be ", memory_of(gpu), ", where the call runs, but is ",
                    memory_of(actual));
  }
}

// An input may be where the call runs, or on the host, from which a call on a GPU copies it.
inline void require_readable(const char* operation, const char* name, int actual, int gpu) {
  require_at(operation, name, actual == kHost ? gpu : actual, gpu);
}

// Checks what every array of numbers must satisfy: it is not bool, it has memory unless it is
// empty, and no axis is so long that a count along it overflows 31 bits.
inline void require_sound(const char* operation, const char* name, const View& view) {
  constexpr int64_t kLongest = int64_t{1} << 30;
  require_numbers(operation, name, view.dtype);
  const Dims& shape = view.shape;
  if (static_cast<uint64_t>(shape[0] | shape[1] | shape[2]) >= kLongest) {
    fail(operation, name, " must have extents in [0, 2^30), but has shape ", shape);
  }
  if (view.present && view.data == nullptr && shape.product() > 0) {
    fail(operation, name, " has shape ", shape, ", but a null pointer");
  }
}

inline void require_readable(const char* operation, const char* name, const View& view, int gpu) {
  require_sound(operation, name, view);
  require_readable(operation, name, view.location.gpu, gpu);
}

// Takes `[rows, n]`, `[n]` for every row, or if `nodes` is not 0 also `[rows, nodes, n]`.
inline void require_lists(const char* operation, const char* name, const View& view, int64_t rows,
                          int64_t nodes, int gpu) {
  require_readable(operation, name, view, gpu);
  const Dims& shape = view.shape;
  if (shape.count == 3 && nodes != 0) {
    if (shape[0] != rows || shape[1] != nodes) {
      fail(operation, name, " must have shape [", rows, ", ", nodes, ", n], but has ", shape);
    }
  } else if (shape.count != 1 && (shape.count != 2 || shape[0] != rows)) {
    fail(operation, name, " must have shape [", rows, ", n], or [n] for every row, but has ",
         shape);
  }
}

template <bool kAnyPad = false, class Id>
bool all_within(const Id* ids, int64_t size, int64_t stride, int64_t limit) {
  // Sign bits stand in for comparisons with the ends of [-1, limit), in a loop that vectorises.
  using Unsigned = std::make_unsigned_t<Id>;
  const auto last = static_cast<Unsigned>(limit - 1);
  Unsigned outside = 0;
  for (int64_t i = 0; i < size; ++i) {
    const auto id = static_cast<Unsigned>(ids[i * stride]);
    if constexpr (!std::is_signed_v<Id>) {
      outside |= id | (last - id);
    } else {
      outside |= kAnyPad ? ~id & (last - id) : (id + 1) | (last - id);
    }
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

// Every id must be below `limit`, and at least -1 unless kAnyPad. Those on a GPU are left to the
// kernel. An error counts rows from `first_row`.
template <bool kAnyPad = false>
void require_ids(const char* operation, const char* name, const Matrix& ids, int64_t limit,
                 int64_t first_row = 0) {
  if (ids.columns == 0 || ids.rows == 0) {
    return;
  }
  require_integers(operation, name, ids.dtype);
  for (int64_t row = 0; row < ids.rows && ids.gpu == kHost; ++row) {
    const bool fine = with_integers(ids.address(row), ids.dtype, [&](const auto* first) {
      return ids.column_stride == 1
                 ? all_within<kAnyPad>(first, ids.columns, 1, limit)
                 : all_within<kAnyPad>(first, ids.columns, ids.column_stride, limit);
    });
    for (int64_t column = 0; !fine && column < ids.columns; ++column) {
      if (const int64_t id = ids.integer(row, column); kAnyPad ? id >= limit : !is_id(id, limit)) {
        fail(operation, name, " must hold ids in [0, ", limit, ") or -1 to pad, but row ",
             first_row + row, " has ", id, " at column ", column);
      }
    }
  }
}

inline Dims appended(Dims dims, int64_t extent) {
  dims.push_back(extent);
  return dims;
}

// All the axes but the last.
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

}  // namespace lotcast::arrays
