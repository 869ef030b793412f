#include "sampling/batch.h"

#include <algorithm>
#include <utility>

namespace lotcast::sampling {

void check_shape(const char* operation, const char* name, const Dims& shape, bool has_nodes) {
  const bool negative = shape[0] < 0 || shape[1] < 0 || shape[2] < 0;
  if (negative || (has_nodes ? shape.count != 3 || shape[1] < 1 : shape.count % 3 == 0)) {
    fail(operation, name, " must have shape ", has_nodes ? "[B, n + 1, V]" : "[B, V] or [V]",
         ", but has ", shape);
  }
  if (shape.back() > kMaxVocabSize) {
    fail(operation, name, " may have at most ", kMaxVocabSize, " tokens a row, but has ",
         shape.back());
  }
  const int64_t nodes = has_nodes ? shape[1] : 1;
  if (nodes > kMaxBatchSize || (shape.count > 1 && shape[0] > kMaxBatchSize / nodes)) {
    fail(operation, name, " may have at most ", kMaxBatchSize, " rows, but has shape ", shape);
  }
}

namespace {

void check_memory(const char* operation, const char* name, const View& view) {
  if (view.dtype > DType::float16) {
    fail<TypeError>(operation, name, " must be float32, bfloat16 or float16, but is ", view.dtype);
  }
  arrays::require_sound(operation, name, view);
  arrays::require_adjacent_columns(operation, name, view);
}

}  // namespace

Batch::Batch(const char* operation, const char* name, const View& view, bool has_nodes)
    : name_(name), view_(view) {
  check_shape(operation, name, view.shape, has_nodes);
  check_memory(operation, name, view);
}

Batch::Batch(const char* operation, const Logits& logits, const SampleOptions& options,
             bool has_nodes, std::vector<const Logits::Piece*>& room)
    : name_("logits"), view_(logits), sharded_(options.group != nullptr || !logits.pieces.empty()) {
  check_shape(operation, name_, logits.shape, has_nodes);
  if (options.vocab_offset.has_value() != (options.group != nullptr) ||
      (options.group != nullptr && !logits.pieces.empty())) {
    fail(operation, "group and vocab_offset go together, with this rank's own columns");
  }
  if (!logits.pieces.empty()) {
    arrange(operation, logits.pieces, room);
    return;
  }
  check_memory(operation, name_, logits);
  const int64_t offset = options.vocab_offset.value_or(0);
  if (offset < 0 || offset > kMaxVocabSize - columns()) {
    fail(operation, "vocab_offset must be in [0, ", kMaxVocabSize - columns(), "], but is ",
         offset);
  }
  offset_ = static_cast<int32_t>(offset);
}

void Batch::arrange(const char* operation, const std::vector<Logits::Piece>& pieces,
                    std::vector<const Logits::Piece*>& room) {
  room.clear();
  for (const Logits::Piece& piece : pieces) {
    check_memory(operation, name_, piece.view);
    arrays::require_at(operation, "each shard of logits", piece.view.location.gpu, gpu());
    if (piece.view.shape.product() > 0) {
      room.push_back(&piece);
    }
  }
  pieces_ = room;
  std::sort(pieces_.begin(), pieces_.end(), [](auto* a, auto* b) {
    return std::pair(a->first_row, a->first_id) < std::pair(b->first_row, b->first_id);
  });
  const auto in_first_band = [](auto* piece) { return piece->first_row == 0; };
  shards_ = std::max<int>(1, std::count_if(pieces_.begin(), pieces_.end(), in_first_band));
  int64_t row = 0;
  int64_t id = 0;
  bool tiles = pieces_.size() % shards_ == 0;
  for (size_t i = 0; tiles && i < pieces_.size(); ++i) {
    const Logits::Piece& piece = *pieces_[i];
    const size_t shard = i % shards_;
    Dims expected = shape();
    expected.values[0] = pieces_[i - shard]->view.shape[0];
    expected.values[expected.count - 1] = pieces_[shard]->view.shape.back();
    tiles = piece.view.shape == expected && piece.view.dtype == dtype() && piece.first_row == row &&
            piece.first_id == id && expected.back() > 0;
    id += expected.back();
    if (shard + 1 == static_cast<size_t>(shards_)) {
      tiles = tiles && std::exchange(id, 0) == columns();
      row += batch_axes() == 1 ? expected[0] : 1;
    }
  }
  if (!tiles || (row != rows() && columns() > 0)) {
    fail(operation, "the shards of logits must be of one type and tile ", shape(),
         ", split only by batch and by vocabulary");
  }
}

void Batch::limit(const Call& call, std::optional<int64_t> valid_vocab_size, int64_t total) {
  total_ = total;
  const SamplerConfig& config = call.config();
  if (config.vocab_size != 0 && total != config.vocab_size) {
    fail(call.operation(), name_, " must have the Sampler's vocab_size of ", config.vocab_size,
         " columns, but has ", total);
  }
  if (rows() > config.max_batch_size) {
    fail(call.operation(), name_, " may have the Sampler's max_batch_size of ",
         config.max_batch_size, " rows, but has ", rows());
  }
  if (total == 0) {
    fail(call.operation(), name_, " must have at least one column, but has shape ", shape());
  }
  const int64_t valid = valid_vocab_size.value_or(config.valid_vocab_size.value_or(total));
  if (valid < 1 || valid > total) {
    fail(call.operation(), "valid_vocab_size must be in [1, ", total, "], but is ", valid);
  }
  vocab_ = static_cast<int32_t>(valid);
}

}  // namespace lotcast::sampling
