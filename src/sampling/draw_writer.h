// Writes tokens and their logprobs into a checked DrawView.
#pragma once

#include <limits>

#include "check/arrays.h"
#include "lotcast/results.h"
#include "select/distribution.h"

namespace lotcast::sampling {

// Where a token goes: its row, and for verify its place in that row.
struct Place {
  int64_t row;
  int64_t step = 0;
};

class DrawWriter {
 public:
  DrawWriter(const char* operation, const DrawShape& shape, const DrawView& out, int32_t bad_token)
      : shape_(shape), bad_token_(bad_token) {
    const int axes = shape.status.count;
    tokens_ = {operation, "out.tokens", out.tokens, shape.tokens, axes};
    status_ = {operation, "out.status", out.status, shape.status, axes};
    // An `out` from an earlier call may have logprobs, or more top tokens, than this one asks for.
    // They are padded, so that nothing stale is left beside the new tokens.
    shape_.logprobs = shape.logprobs || out.logprobs.present;
    if (out.top_tokens.shape.count == shape.top.count) {
      int64_t& width = shape_.top.values[shape.top.count - 1];
      width = std::max(width, out.top_tokens.shape.back());
    }
    if (shape_.logprobs) {
      logprobs_ = {operation, "out.logprobs", out.logprobs, shape.tokens, axes};
      ranks_ = {operation, "out.ranks", out.ranks, shape.tokens, axes};
      top_tokens_ = {operation, "out.top_tokens", out.top_tokens, shape_.top, axes};
      top_logprobs_ = {operation, "out.top_logprobs", out.top_logprobs, shape_.top, axes};
    }
    if (shape.drafts) {
      accepted_ = {operation, "out.accepted", out.accepted, shape.status, axes};
      nodes_ = {operation, "out.nodes", out.nodes, shape.tokens, axes};
    }
  }

  // Writes a token with no logprobs, which `report` may then add.
  void write(Place place, Status status, int32_t token) const {
    status_(place.row) = status;
    fill(place, status == Status::ok ? token : bad_token_);
  }

  void pad(Place place) const {
    fill(place, -1);
    nodes_(place.row, place.step) = -1;
  }

  // The step is also the number of drafts accepted so far.
  void reach(Place place, int32_t node) const {
    accepted_(place.row) = static_cast<int32_t>(place.step);
    nodes_(place.row, place.step) = node;
  }

  // `row` is the one that the distribution was taken from.
  template <class Row>
  void report(Place place, Row& row, const select::Distribution& distribution, int32_t token,
              int top_n) const {
    const rules::Key key = rules::key_of(row.logit(token), token);
    logprobs_(place.row, place.step) = distribution.logprob(key);
    const select::List top = row.ranked(top_n);
    int rank = key == row.best() ? 1 : 0;
    for (int i = 0; i < top.size; ++i) {
      top_at(top_tokens_, place, i) = static_cast<int32_t>(rules::id_of(top.keys[i]));
      top_at(top_logprobs_, place, i) = distribution.logprob(top.keys[i]);
      rank = top.keys[i] == key ? i + 1 : rank;
    }
    ranks_(place.row, place.step) = rank != 0 ? rank : row.count(key + 1) + 1;
  }

 private:
  template <class T>
  T& top_at(const check::Output<T>& top, Place place, int64_t i) const {
    return shape_.drafts ? top(place.row, place.step, i) : top(place.row, i);
  }

  void fill(Place place, int32_t token) const {
    tokens_(place.row, place.step) = token;
    if (!shape_.logprobs) {
      return;
    }
    logprobs_(place.row, place.step) = std::numeric_limits<float>::quiet_NaN();
    ranks_(place.row, place.step) = 0;
    for (int64_t i = 0; i < shape_.top.back(); ++i) {
      top_at(top_tokens_, place, i) = -1;
      top_at(top_logprobs_, place, i) = -rules::kInfinity;
    }
  }

  DrawShape shape_;
  int32_t bad_token_;
  check::Output<int32_t> tokens_, ranks_, top_tokens_, accepted_, nodes_;
  check::Output<Status> status_;
  check::Output<float> logprobs_, top_logprobs_;
};

}  // namespace lotcast::sampling
