#include "sampling/batch.h"

namespace lotcast::sampling {

void check_shape(const char* operation, const char* name, const Dims& shape, bool has_nodes) {
  const bool negative = shape[0] < 0 || shape[1] < 0 || shape[2] < 0;
  if (negative || (has_nodes ? shape.count != 3 || shape[1] < 1 : shape.count % 3 == 0)) {
    check::fail(operation, name, " must have shape ", has_nodes ? "[B, n + 1, V]" : "[B, V] or [V]",
                ", but has ", shape);
  }
  if (shape.back() > kMaxVocabSize) {
    check::fail(operation, name, " may have at most ", kMaxVocabSize, " tokens a row, but has ",
                shape.back());
  }
  const int64_t nodes = has_nodes ? shape[1] : 1;
  if (nodes > kMaxBatchSize || (shape.count > 1 && shape[0] > kMaxBatchSize / nodes)) {
    check::fail(operation, name, " may have at most ", kMaxBatchSize, " rows, but has shape ",
                shape);
  }
}

Batch::Batch(const char* operation, const char* name, const View& view, bool has_nodes)
    : name_(name), view_(view) {
  check_shape(operation, name, view.shape, has_nodes);
  if (view.dtype > DType::float16) {
    check::fail<TypeError>(operation, name, " must be float32, bfloat16 or float16, but is ",
                           view.dtype);
  }
  if (view.data == nullptr && view.shape.product() > 0) {
    check::fail(operation, name, " has shape ", view.shape, ", but a null pointer");
  }
  check::require_adjacent_columns(operation, name, view);
  vocab_ = static_cast<int32_t>(columns());
}

void Batch::limit(const Call& call, std::optional<int64_t> valid_vocab_size) {
  const SamplerConfig& config = call.config();
  if (config.vocab_size != 0 && columns() != config.vocab_size) {
    check::fail(call.operation(), name_, " must have the Sampler's vocab_size of ",
                config.vocab_size, " columns, but has ", columns());
  }
  if (rows() > config.max_batch_size) {
    check::fail(call.operation(), name_, " may have the Sampler's max_batch_size of ",
                config.max_batch_size, " rows, but has ", rows());
  }
  if (columns() == 0) {
    check::fail(call.operation(), name_, " must have at least one column, but has shape ", shape());
  }
  const int64_t valid = valid_vocab_size.value_or(config.valid_vocab_size.value_or(columns()));
  if (valid < 1 || valid > columns()) {
    check::fail(call.operation(), "valid_vocab_size must be in [1, ", columns(), "], but is ",
                valid);
  }
  vocab_ = static_cast<int32_t>(valid);
}

}  // namespace lotcast::sampling
