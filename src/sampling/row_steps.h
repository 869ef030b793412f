// What sample and score do with one row. `Row` is a cpu::EditedRow, or the shards' merged row.
#pragma once

#include "sampling/draw_writer.h"
#include "select/draw.h"

namespace lotcast::sampling {

// Everything that a row's result depends on, other than its logits and their edits.
struct RowTask {
  select::Plan plan;
  rules::Noise noise;
  LogprobsMode mode;
  int top_n;  // -1 for no logprobs.

  bool needs_kept_set() const { return top_n >= 0 && mode == LogprobsMode::processed; }
};

template <class Row>
void write_token(Row& row, const RowTask& task, const select::Sieve& sieve, int32_t token,
                 const DrawWriter& out, Place place) {
  out.write(place, Status::ok, token);
  if (task.top_n >= 0) {
    auto& reported = row.reported(task.mode);
    out.report(place, reported, select::distribution(reported, task.mode, task.plan, sieve), token,
               task.top_n);
  }
}

// Returns the token, or -1 for a bad row.
template <class Row>
int32_t sample_row(Row& row, const RowTask& task, const DrawWriter& out, Place place) {
  if (row.status() != Status::ok) {
    out.write(place, row.status(), -1);
    return -1;
  }
  const select::Sieve sieve = task.needs_kept_set() ? select::settled_sieve(row, task.plan)
                                                    : select::make_sieve(row, task.plan);
  const auto token = static_cast<int32_t>(rules::id_of(draw(row, task.plan, sieve, task.noise)));
  write_token(row, task, sieve, token, out, place);
  return token;
}

// The tokens that score is asked about, and where their logprobs go.
class ScoreWriter {
 public:
  ScoreWriter(const char* operation, const Dims& batch, const View& tokens, const ValuesView& out)
      : tokens_(tokens) {
    const int extra_axes = tokens.shape.count - batch.count;
    if (!tokens.present || extra_axes < 0 || extra_axes > 1 ||
        (batch.count == 1 && tokens.shape[0] != batch[0])) {
      check::fail(operation, "tokens must have shape ", batch,
                  ", or that and one more axis, but has ", tokens.shape);
    }
    if (batch.count == 1 && extra_axes == 0) {
      tokens_ = check::Matrix(
          View(tokens.data, tokens.dtype, {tokens.shape[0], 1}, {tokens.strides[0], 1}));
    }
    logprobs_ = {operation, "out", out.values, tokens.shape, batch.count};
    status_ = {operation, "out.status", out.status, batch, batch.count};
  }

  const check::Matrix& tokens() const { return tokens_; }

  // In raw mode the row must have no edits.
  template <class Row>
  void score_row(Row& row, const RowTask& task, int64_t index) const {
    status_(index) = row.status();
    if (row.status() != Status::ok) {
      for (int64_t i = 0; i < tokens_.columns; ++i) {
        logprobs_(index, i) = std::numeric_limits<float>::quiet_NaN();
      }
      return;
    }
    const auto sieve = task.needs_kept_set() ? settled_sieve(row, task.plan) : select::Sieve{};
    const select::Distribution distribution =
        select::distribution(row, task.mode, task.plan, sieve);
    for (int64_t i = 0; i < tokens_.columns; ++i) {
      const auto id = static_cast<int32_t>(tokens_.integer(index, i));
      logprobs_(index, i) =
          id < 0 ? -rules::kInfinity : distribution.logprob(rules::key_of(row.logit(id), id));
    }
  }

 private:
  check::Matrix tokens_;
  check::Output<float> logprobs_;
  check::Output<Status> status_;
};

}  // namespace lotcast::sampling
