// Checks and reads parameters that are a scalar or one value per row.
#pragma once

#include "arrays/checks.h"
#include "arrays/option.h"

namespace lotcast::arrays {

LOTCAST_HD float real_at(const PerRow& values, int64_t row, float otherwise) {
  return values.present() ? static_cast<float>(read_real(values.address(row), values.dtype()))
                          : otherwise;
}

LOTCAST_HD int64_t integer_at(const PerRow& values, int64_t row, int64_t otherwise) {
  return values.present() ? read_integer(values.address(row), values.dtype()) : otherwise;
}

LOTCAST_HD uint64_t bits_at(const PerRow& values, int64_t row) {
  return values.present() ? read_bits(values.address(row), values.dtype()) : 0;
}

// One row's values of the options, each read when it is asked for. A back end that has loaded them
// all at once passes a type of its own with these members.
struct RowValues {
  int64_t row;

  // clang-format off
  LOTCAST_HD float real(const PerRow& option, float otherwise) const { return real_at(option, row, otherwise); }
  LOTCAST_HD int64_t integer(const PerRow& option, int64_t otherwise) const { return integer_at(option, row, otherwise); }
  LOTCAST_HD uint64_t bits(const PerRow& option) const { return bits_at(option, row); }
  // For an option that has one value for all rows.
  LOTCAST_HD uint64_t shared_bits(const PerRow& option) const { return bits_at(option, 0); }
  // clang-format on
};

LOTCAST_HD float value_at(const PerRow& values, int64_t row, const Reals& kind) {
  return real_at(values, row, kind.off);
}

LOTCAST_HD int64_t value_at(const PerRow& values, int64_t row, const Integers& kind) {
  return integer_at(values, row, kind.off);
}

// How many of the values the host can read.
inline int64_t on_host(const PerRow& values) {
  if (!values.present() || values.gpu() != kHost) {
    return 0;
  }
  return values.size() == PerRow::kScalar ? 1 : values.size();
}

// The values' memory as an array, not marked with any GPU. A scalar has one element.
inline View view_of(const PerRow& values) {
  const int64_t size = values.size() == PerRow::kScalar ? 1 : values.size();
  return {values.address(0), values.dtype(), {size}, {values.stride()}};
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

// Checks an option's shape and type, and its values unless they are on a GPU.
struct PerRowChecker {
  const char* operation;
  int64_t rows;
  int gpu;

  template <class Number>
  void operator()(const Option& option, const PerRow& values, const Range<Number>& kind) const {
    if (values.present()) {
      check(option.name, values, kind);
    }
  }

  void operator()(const Option& option, const PerRow& values, Bits kind) const {
    PerRowChecker{operation, kind.per_row ? rows : 1, gpu}(option, values,
                                                           Integers{0, INT64_MIN, INT64_MAX, ""});
  }

  void operator()(const Option& option, const PerRow& values, const Flags& kind) const {
    if (values.present()) {
      check(option.name, values, kind, true);
    }
  }

 private:
  template <class Number>
  void check(const char* name, const PerRow& values, const Range<Number>& kind,
             bool takes_bool = false) const {
    require_readable(operation, name, values.gpu(), gpu);
    const DType dtype =
        takes_bool && values.dtype() == DType::boolean ? DType::int32 : values.dtype();
    require_numbers(operation, name, dtype);
    const bool scalar = values.size() == PerRow::kScalar;
    if (values.size() != rows && !scalar) {
      fail(operation, name, " must be a scalar or have shape [", rows, "] or [", rows,
           ", 1], but has ",
           values.size() == PerRow::kNotAColumn ? "more columns" : text(values.size(), " rows"));
    }
    if (values.size() != 0 && values.address(0) == nullptr) {
      fail(operation, name, " has a null pointer");
    }
    if (values.size() != 0 && std::is_integral_v<Number>) {
      require_integers(operation, name, dtype);
    }
    for (int64_t row = 0, end = on_host(values); row < end; ++row) {
      if (const Number value = value_at(values, row, kind); !kind.admits(value)) {
        fail(operation, name, " must be ", kind.range, ", but ",
             scalar ? "is " : text("row ", row, " has "),
             std::is_integral_v<Number> ? text(value)
                                        : text(read_real(values.address(row), values.dtype())));
      }
    }
  }
};

}  // namespace lotcast::arrays
