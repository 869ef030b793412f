// What a back end is given to make a row of: borrowed logits, and a request's changes to them.
#pragma once

#include "arrays/matrix.h"
#include "numerics/penalty.h"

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
    if (dtype == DType::float32) {
      return static_cast<const float*>(data)[id - begin];
    }
    const uint16_t bits = static_cast<const uint16_t*>(data)[id - begin];
    return dtype == DType::bfloat16 ? numerics::widen_bfloat(bits) : numerics::widen_half(bits);
  }
};

// A run of 32- or 64-bit numbers.
struct Numbers {
  const void* data = nullptr;
  bool wide = false;
  int64_t size = 0;
  int64_t stride = 1;

  LOTCAST_HD int32_t id(int64_t i) const {
    return wide ? static_cast<int32_t>(static_cast<const int64_t*>(data)[i * stride])
                : static_cast<const int32_t*>(data)[i * stride];
  }
  LOTCAST_HD float real(int64_t i) const {
    return wide ? static_cast<float>(static_cast<const double*>(data)[i * stride])
                : static_cast<const float*>(data)[i * stride];
  }
};

// What a request changes in a row. Ids outside the slice are passed over.
struct Edits {
  bool masked = false;
  bool mask_is_bool = false;
  bool listed = false;  // Only `allowed_ids` may be drawn.
  const void* mask = nullptr;
  int64_t mask_size = 0;  // In words, or in bools.
  Numbers allowed_ids;
  Numbers bias_ids;
  Numbers bias_values;
  Numbers history;  // This and `drafts` are empty if no penalty is on.
  int64_t prompt_length = 0;
  Numbers drafts;  // They continue the history.
  numerics::Penalties penalties;

  LOTCAST_HD int64_t mask_words() const { return mask_is_bool ? (mask_size + 31) / 32 : mask_size; }
  // The mask's bits for the 32 ids from a multiple of 32.
  LOTCAST_HD uint32_t mask_word(int32_t id) const {
    if (!mask_is_bool) {
      return !masked ? ~0U : id / 32 < mask_size ? static_cast<const uint32_t*>(mask)[id / 32] : 0;
    }
    uint32_t word = 0;
    for (int32_t bit = 0; bit < 32 && id + bit < mask_size; ++bit) {
      word |= (static_cast<const uint8_t*>(mask)[id + bit] != 0 ? 1U : 0U) << bit;
    }
    return word;
  }
  LOTCAST_HD bool mask_allows(int32_t id) const {
    return mask_is_bool ? id < mask_size && static_cast<const uint8_t*>(mask)[id] != 0
                        : (mask_word(id) >> (id % 32) & 1) != 0;
  }
  LOTCAST_HD bool patches() const { return bias_ids.size + history.size + drafts.size > 0; }
  LOTCAST_HD bool any() const { return masked || listed || patches(); }
};

LOTCAST_HD Numbers numbers(const arrays::Matrix& matrix, int64_t row) {
  return {matrix.address(row), size_of(matrix.dtype) == 8, matrix.columns, matrix.column_stride};
}

}  // namespace lotcast::sampling
