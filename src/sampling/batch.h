// Checked logits or probabilities.
#pragma once

#include "check/arrays.h"
#include "cpu/row_view.h"
#include "sampling/call.h"

namespace lotcast::sampling {

// Checks what can be checked of a shape alone, before results are allocated for it.
void check_shape(const char* operation, const char* name, const Dims& shape, bool has_nodes);

class Batch {
 public:
  // With `has_nodes` the view is [B, nodes, V], and otherwise [B, V] or [V].
  Batch(const char* operation, const char* name, const View& view, bool has_nodes);

  // Applies the call's valid_vocab_size, and the sampler's limits.
  void limit(const Call& call, std::optional<int64_t> valid_vocab_size);

  const Dims& shape() const { return view_.shape; }
  int batch_axes() const { return view_.shape.count > 1 ? 1 : 0; }
  int64_t rows() const { return batch_axes() == 1 ? view_.shape[0] : 1; }
  int64_t nodes() const { return view_.shape.count == 3 ? view_.shape[1] : 1; }
  int64_t columns() const { return view_.shape.back(); }
  // How many tokens exist.
  int32_t vocab() const { return vocab_; }

  cpu::Slice slice(int64_t row, int64_t node = 0) const {
    const int64_t offset = row * view_.strides[0] + node * view_.strides[1];
    return {static_cast<const char*>(view_.data) + offset * size_of(view_.dtype), view_.dtype, 0,
            vocab_};
  }

 private:
  const char* name_;
  View view_;
  int32_t vocab_;
};

}  // namespace lotcast::sampling
