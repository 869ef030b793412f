// A call's options, read row by row. It is plain data, so a kernel can take it as an argument.
#pragma once

#include "arrays/seeds.h"
#include "sampling/edits.h"
#include "sampling/slice.h"
#include "sampling/speculation/draft_tree.h"

namespace lotcast::sampling {

// A row of the batch, or one node of it with the drafts that lead there.
struct Node {
  int64_t row;
  int64_t node = 0;
  Numbers path{};
};

// A node's part of `[n]`, `[B, n]` or `[B, nodes, n]`.
LOTCAST_HD Numbers list_at(const View& lists, const Node& at) {
  return arrays::numbers(arrays::matrix_at(lists, at.row),
                         lists.shape.count == 3 ? at.node : at.row);
}

// Everything that a row's result depends on, other than its logits and their edits.
struct RowTask {
  Filters filters;
  numerics::Noise noise;
  LogprobsMode mode;
  int top_n;  // -1 for no logprobs.

  LOTCAST_HD bool needs_kept_set() const { return top_n >= 0 && mode == LogprobsMode::processed; }
};

// What the call does with its rows.
struct Purpose {
  bool draws = false;
  bool scores = false;
  bool whole_rows = false;  // Each row's logits are needed in one place.
  bool whole_sets = false;  // Each row's exact kept set is needed.
};

struct Request {
  arrays::Seeds seeds;
  PerRow temperature, top_k, top_p, min_p, logprobs;
  PerRow prompt_length, repetition_penalty, frequency_penalty, presence_penalty;
  View allowed, allowed_ids;
  FilterOrder order;
  LogprobsMode mode;
  int64_t nodes;
  int64_t longest_prompt;
  arrays::Matrix bias_ids{}, bias_values{}, history{};
  arrays::Matrix scored{};
  DraftTree tree{};
  Purpose purpose{};
  int32_t vocab = kMaxVocabSize;  // Until a shard learns it from the others, an upper bound.
  int64_t max_top_k = kMaxVocabSize;
  bool has_history = false;  // Or drafts, which are one.
  bool penalised = false;    // Some row may have a penalty.

  // The range of each number. The host throws on them, and a GPU marks the row.
  template <class Require>
  LOTCAST_HD void each_rule(Require& require) const {
    const auto share = [](float value) { return value >= 0 && value <= 1; };
    require.reals("temperature", temperature, "finite and at least 0",
                  [](float value) { return value >= 0 && value < numerics::kInfinity; });
    require.reals("top_p", top_p, "in [0, 1]", share);
    require.reals("min_p", min_p, "in [0, 1]", share);
    require.integers("top_k", top_k, "positive, or 0 or -1 for off",
                     [](int64_t k) { return k >= -1; });
    const auto subtracts = [on = has_history](float value) {
      return on ? numerics::is_finite(value) : value == 0;
    };
    const char* subtracted = has_history ? "finite" : "0 without a history, which may be empty";
    require.reals("frequency_penalty", frequency_penalty, subtracted, subtracts);
    require.reals("presence_penalty", presence_penalty, subtracted, subtracts);
    require.reals("repetition_penalty", repetition_penalty,
                  has_history ? "finite and above 0" : "1 without a history, which may be empty",
                  [on = has_history](float value) {
                    return on ? value > 0 && value < numerics::kInfinity : value == 1;
                  });
    require.integers(
        "prompt_length", prompt_length, "in [0, the width of history]",
        [most = longest_prompt](int64_t length) { return length >= 0 && length <= most; });
  }
  LOTCAST_HD bool admits_top_k(int64_t k) const { return k <= max_top_k || k >= vocab; }
  // A packed mask is sized for a tokenizer or a padded model, so it may be a little short or long.
  LOTCAST_HD bool mask_fits(int64_t total) const {
    if (!allowed.present) {
      return true;
    }
    const int64_t size = allowed.shape.back();
    const int64_t valid = numerics::smaller<int64_t>(vocab, total);
    const int64_t words = (total + 31) / 32;
    const bool one_each = size == total || size == valid;
    return allowed.dtype == DType::boolean
               ? one_each
               : size == words || size == (valid + 31) / 32 ||
                     (!one_each && 32 * size >= valid - valid / 4 && size <= words + words / 4 + 8);
  }
  LOTCAST_HD bool admits_bias(int64_t row, int64_t i) const {
    return bias_values.real(row, i) >= -numerics::kInfinity || bias_ids.integer(row, i) == -1;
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
    visit("allowed_ids", allowed_ids);
    visit("bias", bias_ids);
    visit("bias", bias_values);
    visit("history", history);
    visit("tokens", scored);
    tree.each_array(visit);
  }

  LOTCAST_HD int64_t index(const Node& at) const { return at.row * nodes + at.node; }

  LOTCAST_HD Filters filters(int64_t row) const {
    const int64_t k = arrays::integer_at(top_k, row, 0);
    return {arrays::real_at(temperature, row, 1), k > 0 && k < vocab ? static_cast<int32_t>(k) : 0,
            arrays::real_at(top_p, row, 1), arrays::real_at(min_p, row, 0), order};
  }

  LOTCAST_HD RowTask task(const Node& at) const {
    const auto top_n =
        purpose.scores ? 0 : static_cast<int>(arrays::integer_at(logprobs, at.row, -1));
    return {filters(at.row), seeds.noise(at.row, at.path.size), mode, top_n};
  }

  LOTCAST_HD Edits edits(const Node& at) const {
    Edits edits;
    if (purpose.scores && mode == LogprobsMode::raw) {
      return edits;
    }
    if (allowed.present) {
      edits.masked = true;
      edits.mask_is_bool = allowed.dtype == DType::boolean;
      edits.mask = list_at(allowed, at).data;
      edits.mask_size = allowed.shape.back();
    }
    if (allowed_ids.present) {
      edits.listed = true;
      edits.allowed_ids = list_at(allowed_ids, at);
    }
    if (bias_ids.columns > 0) {
      edits.bias_ids = arrays::numbers(bias_ids, at.row);
      edits.bias_values = arrays::numbers(bias_values, at.row);
    }
    if (penalised) {
      edits.penalties = {arrays::real_at(repetition_penalty, at.row, 1),
                         arrays::real_at(frequency_penalty, at.row, 0),
                         arrays::real_at(presence_penalty, at.row, 0)};
    }
    if (numerics::any(edits.penalties)) {
      edits.history = arrays::numbers(history, at.row);
      edits.prompt_length = arrays::integer_at(prompt_length, at.row, 0);
      edits.drafts = at.path;
    }
    return edits;
  }
};

}  // namespace lotcast::sampling
