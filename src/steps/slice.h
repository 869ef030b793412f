// What a back end is given to make a row of: borrowed logits, and a request's changes to them.
#pragma once

#include "check/matrix.h"
#include "rules/penalty.h"

namespace lotcast::steps {

// The logits of ids [begin, end). `data` points at the first of them.
struct Slice {
  const void* data = nullptr;
  DType dtype = DType::float32;
  int32_t begin = 0;
  int32_t end = 0;

  LOTCAST_SHARED bool holds(int32_t id) const {
    return static_cast<uint32_t>(id - begin) < static_cast<uint32_t>(end - begin);
  }
  LOTCAST_SHARED float at(int32_t id) const {
    if (dtype == DType::float32) {
      return static_cast<const float*>(data)[id - begin];
    }
    const uint16_t bits = static_cast<const uint16_t*>(data)[id - begin];
    return dtype == DType::bfloat16 ? rules::widen_bfloat(bits) : rules::widen_half(bits);
  }
};

// A run of 32- or 64-bit numbers.
struct Numbers {
  const void* data = nullptr;
  bool wide = false;
  int64_t size = 0;
  int64_t stride = 1;

  LOTCAST_SHARED int32_t id(int64_t i) const {
    return wide ? static_cast<int32_t>(static_cast<const int64_t*>(data)[i * stride])
                : static_cast<const int32_t*>(data)[i * stride];
  }
  LOTCAST_SHARED float real(int64_t i) const {
    return wide ? static_cast<float>(static_cast<const double*>(data)[i * stride])
                : static_cast<const float*>(data)[i * stride];
  }
};

// What a request changes in a row. Ids outside the slice are passed over.
struct Edits {
  bool masked = false;
  const uint32_t* allowed = nullptr;
  int64_t allowed_words = 0;
  Numbers bias_ids;
  Numbers bias_values;
  Numbers history;  // This and `drafts` are empty if no penalty is on.
  int64_t prompt_length = 0;
  Numbers drafts;  // They continue the history.
  rules::Penalties penalties;

  // The mask's bits for the 32 ids from a multiple of 32.
  LOTCAST_SHARED uint32_t allowed_word(int32_t id) const {
    return !masked ? ~0U : id / 32 < allowed_words ? allowed[id / 32] : 0;
  }
  LOTCAST_SHARED bool allows(int32_t id) const { return (allowed_word(id) >> (id % 32) & 1) != 0; }
  LOTCAST_SHARED bool patches() const { return bias_ids.size + history.size + drafts.size > 0; }
  LOTCAST_SHARED bool any() const { return masked || patches(); }
};

LOTCAST_SHARED Numbers numbers(const check::Matrix& matrix, int64_t row) {
  return {matrix.address(row), size_of(matrix.dtype) == 8, matrix.columns, matrix.column_stride};
}

}  // namespace lotcast::steps
