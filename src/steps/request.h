// A call's options, read row by row. It is plain data, so a kernel can take it as an argument.
#pragma once

#include "check/seeds.h"
#include "steps/draft_tree.h"
#include "steps/slice.h"

namespace lotcast::steps {

// A row of the batch, or one node of it with the drafts that lead there.
struct Node {
  int64_t row;
  int64_t node = 0;
  Numbers path{};
};

// Everything that a row's result depends on, other than its logits and their edits.
struct RowTask {
  select::Plan plan;
  rules::Noise noise;
  LogprobsMode mode;
  int top_n;  // -1 for no logprobs.

  LOTCAST_SHARED bool needs_kept_set() const {
    return top_n >= 0 && mode == LogprobsMode::processed;
  }
};

// What the call does with its rows.
struct Purpose {
  bool draws = false;
  bool scores = false;
  bool whole_rows = false;  // Each row's logits are needed in one place.
  bool whole_sets = false;  // Each row's exact kept set is needed.
};

struct Request {
  check::Seeds seeds;
  PerRow temperature, top_k, top_p, min_p, logprobs;
  PerRow prompt_length, repetition_penalty, frequency_penalty, presence_penalty;
  View allowed;
  FilterOrder order;
  LogprobsMode mode;
  int64_t nodes;
  int64_t longest_prompt;
  check::Matrix bias_ids{}, bias_values{}, history{};
  check::Matrix scored{};
  DraftTree tree{};
  Purpose purpose{};
  int32_t vocab = kMaxVocabSize;  // Until a shard learns it from the others, an upper bound.
  int64_t max_top_k = kMaxVocabSize;
  bool penalised = false;  // Some row may have a penalty.

  // The range of each number. The host throws on them, and a GPU marks the row.
  template <class Require>
  LOTCAST_SHARED void each_rule(Require& require) const {
    const auto share = [](float value) { return value >= 0 && value <= 1; };
    const auto finite = [](float value) { return rules::is_finite(value); };
    require.reals("temperature", temperature, "finite and at least 0",
                  [](float value) { return value >= 0 && value < rules::kInfinity; });
    require.reals("top_p", top_p, "in [0, 1]", share);
    require.reals("min_p", min_p, "in [0, 1]", share);
    require.integers("top_k", top_k, "positive, or 0 or -1 for off",
                     [](int64_t k) { return k >= -1; });
    require.reals("frequency_penalty", frequency_penalty, "finite", finite);
    require.reals("presence_penalty", presence_penalty, "finite", finite);
    require.reals("repetition_penalty", repetition_penalty, "finite and above 0",
                  [](float value) { return value > 0 && value < rules::kInfinity; });
    require.integers(
        "prompt_length", prompt_length, "in [0, the width of history]",
        [most = longest_prompt](int64_t length) { return length >= 0 && length <= most; });
  }
  LOTCAST_SHARED bool admits_top_k(int64_t k) const { return k <= max_top_k || k >= vocab; }
  LOTCAST_SHARED bool admits_bias(int64_t row, int64_t i) const {
    return bias_values.real(row, i) >= -rules::kInfinity || bias_ids.integer(row, i) == -1;
  }

  // Calls visit(name, array) for each array but the seeds'.
  template <class Visit>
  void each_array(const Visit& visit) {
    visit("temperature", temperature);
    visit("top_k", top_k);
    visit("top_p", top_p);
    visit("min_p", min_p);
    visit("logprobs", logprobs);
    visit("prompt_length", prompt_length);
    visit("repetition_penalty", repetition_penalty);
    visit("frequency_penalty", frequency_penalty);
    visit("presence_penalty", presence_penalty);
    visit("allowed", allowed);
    visit("bias", bias_ids);
    visit("bias", bias_values);
    visit("history", history);
    visit("tokens", scored);
    tree.each_array(visit);
  }

  LOTCAST_SHARED int64_t index(const Node& at) const { return at.row * nodes + at.node; }

  LOTCAST_SHARED select::Plan plan(int64_t row) const {
    const int64_t k = check::integer_at(top_k, row, 0);
    return {check::real_at(temperature, row, 1), k > 0 && k < vocab ? static_cast<int32_t>(k) : 0,
            check::real_at(top_p, row, 1), check::real_at(min_p, row, 0), order};
  }

  LOTCAST_SHARED RowTask task(const Node& at) const {
    const auto top_n =
        purpose.scores ? 0 : static_cast<int>(check::integer_at(logprobs, at.row, -1));
    return {plan(at.row), seeds.noise(at.row, at.path.size), mode, top_n};
  }

  LOTCAST_SHARED Edits edits(const Node& at) const {
    Edits edits;
    if (purpose.scores && mode == LogprobsMode::raw) {
      return edits;
    }
    if (allowed.present) {
      const bool shared = allowed.shape.count == 1 || allowed.shape[0] == 1;
      edits.masked = true;
      edits.allowed = static_cast<const uint32_t*>(allowed.data) +
                      (shared ? 0 : at.row * allowed.strides[0]) +
                      (allowed.shape.count == 3 ? at.node * allowed.strides[1] : 0);
      edits.allowed_words = allowed.shape.back();
    }
    if (bias_ids.columns > 0) {
      edits.bias_ids = numbers(bias_ids, at.row);
      edits.bias_values = numbers(bias_values, at.row);
    }
    if (penalised) {
      edits.penalties = {check::real_at(repetition_penalty, at.row, 1),
                         check::real_at(frequency_penalty, at.row, 0),
                         check::real_at(presence_penalty, at.row, 0)};
    }
    if (rules::any(edits.penalties)) {
      edits.history = numbers(history, at.row);
      edits.prompt_length = check::integer_at(prompt_length, at.row, 0);
      edits.drafts = at.path;
    }
    return edits;
  }
};

}  // namespace lotcast::steps
