// The arrays that a call writes.
#pragma once

#include "arrays/checks.h"

namespace lotcast::arrays {

// A result array must have exactly the type and shape that the call writes.
inline void require_output(const char* operation, const char* name, const MutableView& view,
                           DType dtype, const Dims& shape, int gpu) {
  if (!view.present) {
    fail(operation, name, " is missing: it must be ", dtype, " of shape ", shape);
  }
  require_sound(operation, name, view);
  require_at(operation, name, view.location.gpu, gpu);
  if (view.dtype != dtype) {
    fail<TypeError>(operation, name, " must be ", dtype, ", but is ", view.dtype);
  }
  if (view.shape != shape) {
    fail(operation, name, " must have shape ", shape, ", but has ", view.shape);
  }
  for (int axis = 0; axis < shape.count; ++axis) {
    if (view.strides[axis] == 0 && shape[axis] > 1 && shape.product() > 0) {
      fail(operation, name, " must not repeat its elements, but axis ", axis, " has stride 0");
    }
  }
}

// A checked result array, indexed by row first.
template <class T>
class Output {
 public:
  Output() = default;
  // `batch_axes` is 1 if the first axis is the batch, and 0 if the array is a single row.
  Output(const char* operation, const char* name, const MutableView& view, const Dims& shape,
         int batch_axes, int gpu)
      : data_(static_cast<T*>(view.data)) {
    require_output(operation, name, view, dtype_of<T>(), shape, gpu);
    for (int axis = 0; axis < shape.count; ++axis) {
      strides_[axis + 1 - batch_axes] = view.strides[axis];
    }
  }

  LOTCAST_HD bool present() const { return data_ != nullptr; }
  LOTCAST_HD T& operator()(int64_t row, int64_t j = 0, int64_t k = 0) const {
    return data_[row * strides_[0] + j * strides_[1] + k * strides_[2]];
  }

 private:
  T* data_ = nullptr;
  std::array<int64_t, 4> strides_{};
};

}  // namespace lotcast::arrays
