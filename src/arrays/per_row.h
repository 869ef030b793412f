// Checks and reads parameters that are a scalar or one value per row.
#pragma once

#include "arrays/checks.h"

namespace lotcast::arrays {

LOTCAST_HD float real_at(const PerRow& values, int64_t row, float otherwise) {
  return values.present() ? static_cast<float>(read_real(values.address(row), values.dtype()))
                          : otherwise;
}

LOTCAST_HD int64_t integer_at(const PerRow& values, int64_t row, int64_t otherwise) {
  return values.present() ? read_integer(values.address(row), values.dtype()) : otherwise;
}

// How many of the values the host can read.
inline int64_t on_host(const PerRow& values) {
  if (!values.present() || values.gpu() != kHost) {
    return 0;
  }
  return values.size() == PerRow::kScalar ? 1 : values.size();
}

// Whether test(value) may hold for some row. Values on a GPU may be anything.
template <class Test>
bool may_have(const PerRow& values, const Test& test) {
  bool found = values.gpu() != kHost;
  for (int64_t row = 0, end = on_host(values); row < end && !found; ++row) {
    found = test(real_at(values, row, 0));
  }
  return found;
}

// Checks the shape and type of each parameter, and its values unless they are on a GPU.
class PerRowChecker {
 public:
  PerRowChecker(const char* operation, int64_t rows, int gpu)
      : operation_(operation), rows_(rows), gpu_(gpu) {}

  // `valid` is asked about each value; `expected` says in words what it accepts.
  template <class Valid>
  void reals(const char* name, const PerRow& values, const char* expected, Valid valid) const {
    for (int64_t row = 0, end = stored(name, values); row < end; ++row) {
      if (!valid(real_at(values, row, 0))) {
        refuse(name, values, expected, row, read_real(values.address(row), values.dtype()));
      }
    }
  }

  template <class Valid>
  void integers(const char* name, const PerRow& values, const char* expected, Valid valid) const {
    const int64_t end = stored(name, values);
    if (values.present() && values.size() != 0) {
      require_integers(operation_, name, values.dtype());
    }
    for (int64_t row = 0; row < end; ++row) {
      if (const int64_t value = integer_at(values, row, 0); !valid(value)) {
        refuse(name, values, expected, row, value);
      }
    }
  }

 private:
  int64_t stored(const char* name, const PerRow& values) const {
    if (!values.present()) {
      return 0;
    }
    require_readable(operation_, name, values.gpu(), gpu_);
    require_numbers(operation_, name, values.dtype());
    if (values.size() != rows_ && values.size() != PerRow::kScalar) {
      fail(operation_, name, " must be a scalar or have shape [", rows_, "] or [", rows_,
           ", 1], but has ",
           values.size() == PerRow::kNotAColumn ? "more columns" : text(values.size(), " rows"));
    }
    if (values.size() != 0 && values.address(0) == nullptr) {
      fail(operation_, name, " has a null pointer");
    }
    return on_host(values);
  }

  template <class Value>
  [[noreturn]] void refuse(const char* name, const PerRow& values, const char* expected,
                           int64_t row, Value value) const {
    fail(operation_, name, " must be ", expected, ", but ",
         values.size() == PerRow::kScalar ? "is " : text("row ", row, " has "), value);
  }

  const char* operation_;
  int64_t rows_;
  int gpu_;
};

}  // namespace lotcast::arrays
