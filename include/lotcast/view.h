// Borrowed arrays: how data enters and leaves the library.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <stdexcept>
#include <type_traits>

namespace lotcast {

/// An argument has the wrong element type. Every other bad argument is a std::invalid_argument.
struct TypeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// Only a mask or a flag may be boolean, which takes one byte.
enum class DType : uint8_t {
  float32,
  bfloat16,
  float16,
  float64,
  int32,
  int64,
  uint32,
  uint64,
  boolean
};

struct BFloat16 {
  uint16_t bits;
};
struct Float16 {
  uint16_t bits;
};

template <class T>
constexpr DType dtype_of() {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_enum_v<Plain>) {
    return dtype_of<std::underlying_type_t<Plain>>();
  } else if constexpr (std::is_same_v<Plain, BFloat16>) {
    return DType::bfloat16;
  } else if constexpr (std::is_same_v<Plain, Float16>) {
    return DType::float16;
  } else if constexpr (std::is_same_v<Plain, bool>) {
    return DType::boolean;
  } else {
    static_assert(std::is_arithmetic_v<Plain> && (sizeof(T) == 4 || sizeof(T) == 8),
                  "lotcast reads bool, 16-bit floats, and numbers of 32 or 64 bits");
    if (std::is_floating_point_v<Plain>) {
      return sizeof(T) == 4 ? DType::float32 : DType::float64;
    }
    if (std::is_signed_v<Plain>) {
      return sizeof(T) == 4 ? DType::int32 : DType::int64;
    }
    return sizeof(T) == 4 ? DType::uint32 : DType::uint64;
  }
}

constexpr int64_t size_of(DType dtype) {
  // Each hex digit is the size of one DType, the first at the right. Unlike an array or a switch,
  // this costs a GPU no load and no branch.
  return 0x1'8484'8224 >> 4 * static_cast<int>(dtype) & 0xF;
}

/// Up to three extents or strides.
struct Dims {
  std::array<int64_t, 3> values{};
  int count = 0;

  Dims() = default;
  Dims(std::initializer_list<int64_t> list) {
    for (const int64_t value : list) {
      push_back(value);
    }
  }
  void push_back(int64_t value) {
    if (count == 3) {
      throw std::invalid_argument("a view has at most 3 dimensions");
    }
    values[count++] = value;
  }
  constexpr int64_t operator[](int axis) const { return values[axis]; }
  constexpr int64_t back() const { return values[count - 1]; }
  /// The largest int64_t if it overflows.
  int64_t product() const {
    int64_t total = 1;
    for (int axis = 0; axis < 3; ++axis) {
      total = __builtin_mul_overflow(total, axis < count ? values[axis] : 1, &total) ? INT64_MAX
                                                                                     : total;
    }
    return total;
  }
  bool operator==(const Dims&) const = default;
};

inline constexpr int kHost = -1;

/// Where an array lives. A call runs where its first array is, and uses that array's stream.
struct Location {
  int gpu = kHost;         ///< A CUDA device's index, or kHost for host memory.
  void* stream = nullptr;  ///< A cudaStream_t.

  constexpr bool on_gpu() const { return gpu != kHost; }
};

/// A typed, strided array that someone else owns. A default-constructed view is "absent".
template <class Void>
struct BasicView {
  Void* data = nullptr;
  Dims shape;
  Dims strides;  // in elements
  DType dtype = DType::float32;
  bool present = false;
  Location location;

  BasicView() = default;
  BasicView(Void* data, DType dtype, Dims shape, Dims strides)
      : data(data), shape(shape), strides(strides), dtype(dtype), present(true) {
    if (data == nullptr) {
      this->strides.values = {};  // An empty array has no rows to step between.
    }
  }
  /// Row-major, with no gaps.
  BasicView(Void* data, DType dtype, Dims shape) : BasicView(data, dtype, shape, shape) {
    uint64_t step = 1;  // It may wrap for a shape that every call refuses.
    for (int axis = shape.count - 1; axis >= 0 && data != nullptr; --axis) {
      strides.values[axis] = static_cast<int64_t>(step);
      step *= static_cast<uint64_t>(shape[axis]);
    }
  }
  template <class T>
  BasicView(T* data, Dims shape) : BasicView(data, dtype_of<T>(), shape) {}
  template <class T>
  BasicView(T* data, Dims shape, Dims strides) : BasicView(data, dtype_of<T>(), shape, strides) {}
  /// One dimension, from a vector, an array or a span.
  template <std::ranges::contiguous_range Range>
  BasicView(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): constrained
      : BasicView(std::ranges::data(range), {static_cast<int64_t>(std::ranges::size(range))}) {}

  /// The same view, marked as being at `where`. Nothing is copied.
  BasicView at(Location where) const {
    BasicView view = *this;
    view.location = where;
    return view;
  }

  operator BasicView<const void>() const {
    return present ? BasicView<const void>(data, dtype, shape, strides).at(location)
                   : BasicView<const void>();
  }
};

using View = BasicView<const void>;
using MutableView = BasicView<void>;

/// One number for the whole batch, or a borrowed array `[B]` or `[B, 1]` of one per row.
class PerRow {
 public:
  PerRow() = default;
  PerRow(const View& values)
      : data_(values.data),
        gpu_(values.location.gpu),
        dtype_(values.dtype),
        present_(values.present),
        inline_(false) {
    if (values.shape.count > 0) {
      const bool column = values.shape.product() == values.shape[0] && values.shape.count < 3;
      size_ = column ? values.shape[0] : kNotAColumn;
      stride_ = values.strides[0];
    }
  }
  template <std::ranges::contiguous_range Range>
  PerRow(const Range& values) : PerRow(View(values)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  PerRow(T value) : present_(true) {
    if constexpr (std::is_floating_point_v<T>) {
      scalar_.real = value;
      dtype_ = DType::float64;
    } else {
      scalar_.integer = static_cast<int64_t>(value);
      dtype_ = std::is_signed_v<T> ? DType::int64 : DType::uint64;
    }
  }

  static constexpr int64_t kScalar = -1;
  static constexpr int64_t kNotAColumn = -2;

  constexpr bool present() const { return present_; }
  constexpr int gpu() const { return gpu_; }
  constexpr DType dtype() const { return dtype_; }
  /// The number of rows, or kScalar, or kNotAColumn for an array of any other shape.
  constexpr int64_t size() const { return size_; }
  constexpr int64_t stride() const { return stride_; }
  constexpr const void* address(int64_t row) const {
    if (inline_) {
      return &scalar_;
    }
    return static_cast<const char*>(data_) + row * stride_ * size_of(dtype_);
  }

 private:
  union {
    double real;
    int64_t integer;
  } scalar_{};
  const void* data_ = nullptr;
  int64_t size_ = kScalar;
  int64_t stride_ = 0;
  int gpu_ = kHost;
  DType dtype_ = DType::float64;
  bool present_ = false;
  bool inline_ = true;
};

}  // namespace lotcast
