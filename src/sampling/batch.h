// Checked logits or probabilities.
#pragma once

#include "arrays/checks.h"
#include "backend/cpu/row_view.h"
#include "backend/cuda/sampling_kernels.h"
#include "sampling/session.h"

namespace lotcast::sampling {

// Checks what can be checked of a shape alone, before results are allocated for it.
void check_shape(const char* operation, const char* name, const Dims& shape, bool has_nodes);

class Batch {
 public:
  // With `has_nodes` the view is [B, nodes, V], and otherwise [B, V] or [V].
  Batch(const char* operation, const char* name, const View& view, bool has_nodes);

  // Logits that may be in pieces, or one rank's slice. Pieces are put in order in `room`.
  Batch(const char* operation, const Logits& logits, const SampleOptions& options, bool has_nodes,
        std::vector<const Logits::Piece*>& room);

  // Applies the call's valid_vocab_size, and the sampler's limits, to rows of `total` columns.
  void limit(const Call& call, std::optional<int64_t> valid_vocab_size, int64_t total);

  // What a rank can apply of that before it knows the total.
  void hide_padding(const Call& call, std::optional<int64_t> valid_vocab_size) {
    const int64_t valid =
        valid_vocab_size.value_or(call.config().valid_vocab_size.value_or(kMaxVocabSize));
    vocab_ = static_cast<int32_t>(std::clamp<int64_t>(valid, 0, kMaxVocabSize));
  }

  bool sharded() const { return sharded_; }
  const Location& location() const { return view_.location; }
  int gpu() const { return view_.location.gpu; }
  DType dtype() const { return view_.dtype; }
  const Dims& shape() const { return view_.shape; }
  int batch_axes() const { return view_.shape.count > 1 ? 1 : 0; }
  int64_t rows() const { return batch_axes() == 1 ? view_.shape[0] : 1; }
  int64_t nodes() const { return view_.shape.count == 3 ? view_.shape[1] : 1; }
  int64_t columns() const { return view_.shape.back(); }
  // How many tokens exist.
  int32_t vocab() const { return vocab_; }

  // The columns of all ranks, padding included.
  int64_t total_columns() const { return total_; }

  // The shards of a row that this process holds.
  int local_shards() const { return shards_; }
  int32_t first_id(int shard) const {
    return pieces_.empty() ? offset_ : static_cast<int32_t>(pieces_[shard]->first_id);
  }
  int32_t width(int shard) const {
    return static_cast<int32_t>((pieces_.empty() ? view_ : pieces_[shard]->view).shape.back());
  }

  // Calls use(shard, the tokens of one piece that exist) for each piece.
  template <class Use>
  void for_each_piece(const Use& use) const {
    for (size_t piece = 0; piece < std::max<size_t>(pieces_.size(), 1); ++piece) {
      const View& view = pieces_.empty() ? view_ : pieces_[piece]->view;
      const int shard = static_cast<int>(piece % shards_);
      const int32_t begin = first_id(shard);
      use(shard, cuda::Rows{static_cast<const char*>(view.data), view.dtype, view.strides[0],
                            view.strides[1], pieces_.empty() ? 0 : pieces_[piece]->first_row,
                            batch_axes() == 1 ? view.shape[0] : 1, begin,
                            std::clamp(vocab_, begin, begin + width(shard))});
    }
  }

  template <class Use>
  void each_view(const Use& use) const {
    if (pieces_.empty()) {
      use(view_);
    }
    for (const Logits::Piece* piece : pieces_) {
      use(piece->view);
    }
  }

  // Of logits that are not sharded.
  cuda::Rows whole() const {
    cuda::Rows rows;
    for_each_piece([&](int, const cuda::Rows& only) { rows = only; });
    return rows;
  }

  // The shard's tokens that exist.
  cpu::Slice slice(int64_t row, int64_t node = 0, int shard = 0) const {
    size_t piece = shard;
    while (piece + shards_ < pieces_.size() && pieces_[piece + shards_]->first_row <= row) {
      piece += shards_;
    }
    const View& view = pieces_.empty() ? view_ : pieces_[piece]->view;
    row -= pieces_.empty() ? 0 : pieces_[piece]->first_row;
    const int64_t offset = row * view.strides[0] + node * view.strides[1];
    const int32_t begin = first_id(shard);
    return {static_cast<const char*>(view.data) + offset * size_of(view.dtype), view.dtype, begin,
            std::clamp(vocab_, begin, begin + width(shard))};
  }

 private:
  void arrange(const char* operation, const std::vector<Logits::Piece>& pieces,
               std::vector<const Logits::Piece*>& room);

  const char* name_;
  View view_;
  int32_t vocab_ = kMaxVocabSize;
  int64_t total_ = 0;
  bool sharded_ = false;
  int32_t offset_ = 0;
  int shards_ = 1;
  std::span<const Logits::Piece*> pieces_;  // Band by band, each in id order.
};

}  // namespace lotcast::sampling
