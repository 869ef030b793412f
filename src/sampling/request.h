// Checked sampling options, read row by row.
#pragma once

#include "check/per_row.h"
#include "cpu/scratch.h"
#include "select/plan.h"

namespace lotcast::sampling {

inline cpu::Numbers numbers(const check::Matrix& matrix, int64_t row) {
  return {matrix.address(row), size_of(matrix.dtype) == 8, matrix.columns, matrix.column_stride};
}

// Checks the `logprobs` option, and returns its largest value.
int64_t largest_top_n(const char* operation, const PerRow& logprobs, int64_t rows);

class Request {
 public:
  // The options must outlive this.
  Request(const char* operation, const SampleOptions& options, int64_t rows, int64_t nodes);

  // The checks that need the number of tokens, which a shard learns only from the others.
  void set_vocab(int32_t vocab);
  void check_top_k(std::optional<int64_t> max_top_k) const;

  const SampleOptions& options() const { return options_; }
  LogprobsMode mode() const { return options_.logprobs_mode; }
  // False only if every row is greedy.
  bool needs_noise() const;
  // `whole_sets` asks for room to find each row's exact kept set.
  cpu::ScratchNeeds scratch_needs(int64_t width, bool whole_sets) const;

  select::Plan plan(int64_t row) const;
  cpu::Edits edits(int64_t row, int64_t node = 0, cpu::Numbers drafts = {}) const;
  // How many top tokens the row reports, or -1 for no logprobs.
  int top_n(int64_t row) const {
    return static_cast<int>(check::integer_at(options_.logprobs, row, -1));
  }

 private:
  void check_filters(const check::PerRowChecker& require);
  void check_penalties(const check::PerRowChecker& require);
  void check_bias();
  void check_mask(int64_t nodes) const;

  const char* operation_;
  const SampleOptions& options_;
  int64_t rows_;
  int32_t vocab_ = kMaxVocabSize;
  check::Matrix bias_ids_;
  check::Matrix bias_values_;
  check::Matrix history_;
  int64_t largest_k_ = 0;
  int64_t largest_top_n_ = -1;
  bool penalised_ = false;
};

}  // namespace lotcast::sampling
