// Writes tokens and their logprobs into a checked DrawView.
#pragma once

#include "arrays/output.h"
#include "lotcast/results.h"
#include "sampling/distribution.h"

namespace lotcast::sampling {

// Where a token is written: its row, and for verify its index in that row. `Team` does the writing.
template <class Team>
struct Cell {
  int64_t row;
  int64_t step = 0;
};

// The floor of the tokens that count towards a token's rank, among those from `kept` up. Only with
// `last` is the token itself among them.
LOTCAST_HD Key rank_floor(Key token, RankTies ties, Key kept) {
  const Key tied = numerics::floor_at(numerics::logit_of(token));
  return ties == RankTies::last ? numerics::larger(tied, kept) : token + 1;
}

class DrawWriter {
 public:
  DrawWriter(const char* operation, const DrawShape& shape, const DrawView& out, int32_t bad_token,
             int gpu)
      : shape_(shape), bad_token_(bad_token) {
    const int axes = shape.status.count;
    tokens_ = {operation, "out.tokens", out.tokens, shape.tokens, axes, gpu};
    status_ = {operation, "out.status", out.status, shape.status, axes, gpu};
    // An `out` from an earlier call may have logprobs, or more top tokens, than this one asks for.
    // They are padded, so that nothing stale is left beside the new tokens.
    shape_.logprobs = shape.logprobs || out.logprobs.present;
    if (out.top_tokens.shape.count == shape.top.count) {
      int64_t& width = shape_.top.values[shape.top.count - 1];
      width = std::max(width, out.top_tokens.shape.back());
    }
    if (shape_.logprobs) {
      logprobs_ = {operation, "out.logprobs", out.logprobs, shape.tokens, axes, gpu};
      ranks_ = {operation, "out.ranks", out.ranks, shape.tokens, axes, gpu};
      top_tokens_ = {operation, "out.top_tokens", out.top_tokens, shape_.top, axes, gpu};
      top_logprobs_ = {operation, "out.top_logprobs", out.top_logprobs, shape_.top, axes, gpu};
    }
    if (shape.drafts) {
      accepted_ = {operation, "out.accepted", out.accepted, shape.status, axes, gpu};
      nodes_ = {operation, "out.nodes", out.nodes, shape.tokens, axes, gpu};
    }
  }

  // How many top tokens there is room for, or -1 if there are no logprobs.
  int64_t top_width() const { return shape_.logprobs ? shape_.top.back() : -1; }

  // Writes a token with no logprobs, which `report` may then add.
  template <class Team>
  LOTCAST_HD void write(Cell<Team> cell, Status status, int32_t token) const {
    if (Team::index() == 0) {
      status_(cell.row) = status;
    }
    fill(cell, status == Status::ok ? token : bad_token_);
  }

  template <class Team>
  LOTCAST_HD void pad(Cell<Team> cell) const {
    fill(cell, -1);
    if (Team::index() == 0) {
      nodes_(cell.row, cell.step) = -1;
    }
  }

  // Records that verify has reached `node`. The cell's step counts the drafts accepted so far.
  template <class Team>
  LOTCAST_HD void reach(Cell<Team> cell, int32_t node) const {
    if (Team::index() == 0) {
      accepted_(cell.row) = static_cast<int32_t>(cell.step);
      nodes_(cell.row, cell.step) = node;
    }
  }

  // Writes a token's logprob and rank, and the top tokens. `distribution` must come from `row`. A
  // token that it leaves out has no rank, and nor does the -1 that pads.
  template <class Team, DrawableRow Row>
  LOTCAST_HD void report(Cell<Team> cell, Row& row, const Distribution& distribution, int32_t token,
                         int top_n, RankTies ties) const {
    const Key key = token < 0 ? 0 : numerics::key_of(row.logit(token), token);
    const List top = row.ranked(top_n);
    parallel::share_out<Team>(top.size, [&](int i) {
      top_at(top_tokens_, cell, i) = static_cast<int32_t>(numerics::id_of(top.keys[i]));
      top_at(top_logprobs_, cell, i) = distribution.logprob(top.keys[i]);
    });
    const bool has_rank = key >= distribution.floor;
    const bool last = ties == RankTies::last;
    const Key floor = rank_floor(key, ties, distribution.floor);
    int counted = reaching(top, floor).size;
    if (has_rank && counted == top.size && (last || !is_best(row, key))) {
      counted = row.count(floor);
    }
    if (Team::index() == 0) {
      logprobs_(cell.row, cell.step) = distribution.logprob(key);
      ranks_(cell.row, cell.step) = has_rank ? counted + (last ? 0 : 1) : 0;
    }
  }

 private:
  template <class T, class Team>
  LOTCAST_HD T& top_at(const arrays::Output<T>& top, Cell<Team> cell, int64_t i) const {
    return shape_.drafts ? top(cell.row, cell.step, i) : top(cell.row, i);
  }

  // Writes a token and pads its logprobs. Each entry is written by the same worker as in `report`,
  // so the two need no barrier.
  template <class Team>
  LOTCAST_HD void fill(Cell<Team> cell, int32_t token) const {
    if (Team::index() == 0) {
      tokens_(cell.row, cell.step) = token;
    }
    if (!shape_.logprobs) {
      return;
    }
    if (Team::index() == 0) {
      logprobs_(cell.row, cell.step) = numerics::kNotANumber;
      ranks_(cell.row, cell.step) = 0;
    }
    parallel::share_out<Team>(shape_.top.back(), [&](int64_t i) {
      top_at(top_tokens_, cell, i) = -1;
      top_at(top_logprobs_, cell, i) = -numerics::kInfinity;
    });
  }

  DrawShape shape_;
  int32_t bad_token_;
  arrays::Output<int32_t> tokens_, ranks_, top_tokens_, accepted_, nodes_;
  arrays::Output<Status> status_;
  arrays::Output<float> logprobs_, top_logprobs_;
};

}  // namespace lotcast::sampling
