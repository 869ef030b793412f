// Checks the shape and memory of a call's logits, and puts their pieces in order.
#include "sampling/batch.h"

#include <algorithm>
#include <utility>

namespace lotcast::sampling {

void check_shape(const char* operation, const char* name, const Dims& shape, bool has_nodes) {
  const bool negative = shape[0] < 0 || shape[1] < 0 || shape[2] < 0;
  if (negative || (has_nodes ? shape.count != 3 || shape[1] < 1 : shape.count % 3 == 0)) {
    fail(operation, name, " must have shape ",
         has_nodes ? "[B, n + 1, V], or [N, V] with node_offsets" : "[B, V] or [V]", ", but has ",
         shape);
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

void check_memory(const char* operation, const char* name, const View& view) {
  if (view.dtype > DType::float16) {
    fail<TypeError>(operation, name, " must be float32, bfloat16 or float16, but is ", view.dtype);
  }
  arrays::require_sound(operation, name, view);
  arrays::require_adjacent_columns(operation, name, view);
}

namespace {

Rows rows_of(const View& view, int64_t first_row, int64_t first_id) {
  return {static_cast<const char*>(view.data),
          view.dtype,
          view.strides[0],
          view.strides[1],
          first_row,
          view.shape.count > 1 ? view.shape[0] : 1,
          static_cast<int32_t>(first_id),
          static_cast<int32_t>(first_id + view.shape.back())};
}

// Whether the pieces are bands of rows, one below another, that are all cut at the same ids.
bool is_tiled(const Batch& batch) {
  const auto shards = static_cast<size_t>(batch.shards);
  int64_t row = 0;
  for (size_t i = 0; i < batch.spread.size(); ++i) {
    const Rows& piece = batch.spread[i];
    const size_t shard = i % shards;
    if (piece.first_row != row || piece.count != batch.spread[i - shard].count ||
        piece.begin != (shard == 0 ? 0 : batch.spread[shard - 1].end) ||
        piece.end != (shard + 1 == shards ? batch.shape().back() : batch.spread[shard].end)) {
      return false;
    }
    row += shard + 1 == shards ? piece.count : 0;
  }
  return batch.spread.size() % shards == 0 && (row == batch.rows() || batch.shape().back() == 0);
}

}  // namespace

Batch check_batch(const char* operation, const char* name, const Logits& logits, bool has_nodes,
                  int64_t first_id, std::vector<Rows>& room) {
  check_shape(operation, name, logits.shape, has_nodes);
  if (const int64_t last = kMaxVocabSize - logits.shape.back(); first_id < 0 || first_id > last) {
    fail(operation, "vocab_offset must be in [0, ", last, "], but is ", first_id);
  }
  Batch batch = {&logits, logits.shape, rows_of(logits, 0, first_id), {}};
  if (logits.pieces.empty()) {
    check_memory(operation, name, logits);
    return batch;
  }
  bool alike = true;
  room.clear();
  for (const auto& [view, row, id] : logits.pieces) {
    check_memory(operation, name, view);
    arrays::require_at(operation, "each shard of logits", view.location.gpu, logits.location.gpu);
    if (view.shape.product() > 0) {
      alike = alike && view.dtype == logits.dtype && view.shape.count == logits.shape.count &&
              (!has_nodes || view.shape[1] == batch.nodes()) && id >= 0 && id < kMaxVocabSize;
      room.push_back(alike ? rows_of(view, row, id) : Rows());
    }
  }
  std::ranges::sort(room, {},
                    [](const Rows& piece) { return std::pair(piece.first_row, piece.begin); });
  batch.spread = room;
  batch.shards = std::max<int>(1, std::ranges::count(room, 0, &Rows::first_row));
  if (!alike || !is_tiled(batch)) {
    fail(operation, "the shards of logits must be of one type and tile ", logits.shape,
         ", split only by batch and by vocabulary");
  }
  return batch;
}

Batch unflattened(Batch flat, const Dims& shape, std::vector<Rows>& room) {
  if (std::ssize(flat.spread) > flat.shards) {
    fail("verify", "flat logits may be split only by vocabulary");
  }
  check_shape("verify", "logits", shape, true);
  for (Rows& piece : flat.spread.empty() ? std::span(&flat.only, 1) : std::span(room)) {
    piece.node_stride = std::exchange(piece.row_stride, 0);
    piece.count = shape[0];
    piece.flat = true;
  }
  flat.dims = shape;
  return flat;
}

}  // namespace lotcast::sampling
