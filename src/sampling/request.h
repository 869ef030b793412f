// A call's checked options, read row by row. It is plain data, so a kernel can take it as an
// argument.
#pragma once

#include "sampling/edits.h"
#include "sampling/options.h"
#include "sampling/slice.h"
#include "sampling/speculation/draft_tree.h"
#include "sampling/speculation/flat_nodes.h"

namespace lotcast::sampling {

// Everything that a row's result depends on, other than its logits and their edits.
struct RowTask {
  Filters filters;
  numerics::Noise noise;
  LogprobsMode mode;
  RankTies ties;
  bool scores;    // Nothing is drawn.
  int top_n;      // -1 for no logprobs.
  int32_t given;  // The token that score reports as if it had been drawn, or -1.

  LOTCAST_HD bool needs_kept_set() const { return top_n >= 0 && mode == LogprobsMode::processed; }
};

// Whether entry i of a bias is valid. An amount may be NaN only where its id is -1.
LOTCAST_HD bool admits_amount(const Numbers& ids, const Numbers& amounts, int64_t i) {
  return amounts.real(i) >= -numerics::kInfinity || ids.id(i) == -1;
}

// The caller's arguments, with what check_call has worked out from them.
struct Request : Arguments {
  Operation operation;
  int64_t nodes;  // In each row: 1, or for verify one more than its drafts.
  int64_t max_top_k;
  LogprobsMode mode;
  bool gathers_rows;       // Sharded rows must be gathered whole, as rejection sampling needs.
  int64_t flat_rows = 0;   // How many rows the logits have, if they are flat.
  bool penalised = false;  // Some row may have a penalty.
  int32_t vocab = 0;       // How many tokens exist. A rank may only know an upper bound at first.

  LOTCAST_HD bool draws() const { return (operation & kDraws) != 0; }
  LOTCAST_HD bool scores() const { return operation == kScore; }
  // Whether the result is a Draw. With `logprobs`, score reports its tokens as sample would.
  LOTCAST_HD bool writes_draw() const { return draws() || logprobs.present(); }

  // Whether a row that asks for so many top tokens reports logprobs over its exact kept set.
  bool reports_kept_set(int64_t top_n) const {
    return (top_n >= 0 || scores()) && mode == LogprobsMode::processed;
  }

  LOTCAST_HD bool admits_top_k(int64_t k) const { return k <= max_top_k || k >= vocab; }
  // Whether `allowed` fits rows of `total` columns. A packed mask is sized for a tokenizer or a
  // padded model, so it may be a little short or long.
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

  // Whether each Table has an entry for every token of rows of `total` columns.
  LOTCAST_HD bool tables_fit(int64_t total) const {
    bool fit = true;
    each_option(*this, [&](const Option&, const auto& field, const auto& kind) {
      if constexpr (std::is_same_v<decltype(kind), const Table&>) {
        fit = fit && kind.covers(field, numerics::smaller<int64_t>(vocab, total));
      }
    });
    return fit;
  }

  // A node's index among all those of the batch.
  LOTCAST_HD int64_t index(const Node& at) const { return at.row * nodes + at.node; }

  LOTCAST_HD DraftTree tree() const { return {drafts, parents}; }
  LOTCAST_HD FlatNodes flat() const { return {arrays::Matrix(node_offsets), flat_rows, nodes}; }
  LOTCAST_HD Node node_at(int64_t row, int64_t node, Numbers path = {}) const {
    return {row, node, path, flat().first(row)};
  }
  // Whether a draft is padding, or has a node in the logits.
  LOTCAST_HD bool has_node(int64_t row, int32_t draft) const {
    return draft + 1 < flat().count(row) || tree().token(row, draft) == -1;
  }

  // Lists are `[n]`, `[B, n]`, `[B, nodes, n]`, or beside flat logits `[N, n]`. If N is B, every
  // row has one node, and both readings agree.
  LOTCAST_HD bool is_flat(const View& lists) const {
    return node_offsets.present && lists.shape.count == 2 && lists.shape[0] == flat_rows;
  }
  LOTCAST_HD bool is_per_node(const View& lists) const {
    return lists.shape.count == 3 || is_flat(lists);
  }
  // The list that applies to a node, as a matrix of one row.
  LOTCAST_HD arrays::Matrix entries(const View& lists, const Node& at) const {
    return arrays::matrix_at(lists, at.row)
        .one_row(is_flat(lists)           ? at.first + at.node
                 : lists.shape.count == 3 ? at.node
                                          : at.row);
  }
  LOTCAST_HD Numbers list_at(const View& lists, const Node& at) const {
    return arrays::numbers(entries(lists, at), 0);
  }
  LOTCAST_HD void set_mask(Edits& edits, const View& mask, const Node& at) const {
    if (mask.present) {
      edits.masked = true;
      edits.mask_is_bool = mask.dtype == DType::boolean;
      edits.mask = list_at(mask, at).data;
      edits.mask_size = mask.shape.back();
    }
  }

  // The tokens that score was given for a row.
  LOTCAST_HD Numbers scored(int64_t row) const {
    return arrays::numbers(arrays::Matrix(tokens), row);
  }
  // The draft model's probabilities at a node. Flat ones have no row for each row's last node.
  LOTCAST_HD Slice drafted(int64_t row, int64_t node) const {
    const int64_t first = draft_probs.shape.count == 2 ? flat().first(row) - row : 0;
    return {arrays::matrix_at(draft_probs, row).address(first + node), draft_probs.dtype, 0,
            static_cast<int32_t>(numerics::smaller<int64_t>(vocab, draft_probs.shape.back()))};
  }

  // The next ones take the row's numbers from `values`, which is like an arrays::RowValues.
  template <class Values = arrays::RowValues>
  LOTCAST_HD Filters filters(const Values& values) const {
    const int64_t k = values.integer(top_k, 0);
    return {values.real(temperature, 1), k > 0 && k < vocab ? static_cast<int32_t>(k) : 0,
            values.real(top_p, 1), values.real(min_p, 0), filter_order};
  }

  LOTCAST_HD RowTask task(const Node& at) const { return task(at, arrays::RowValues{at.row}); }
  template <class Values>
  LOTCAST_HD RowTask task(const Node& at, const Values& values) const {
    const auto top_n = static_cast<int>(values.integer(logprobs, scores() ? 0 : -1));
    return {filters(values),
            arrays::noise_of(*this, values, at.path.size),
            mode,
            rank_ties,
            scores(),
            top_n,
            scores() && writes_draw() ? scored(at.row).id(0) : -1};
  }

  template <class Values = arrays::RowValues>
  LOTCAST_HD numerics::Penalties penalties(const Values& values) const {
    return {values.real(repetition_penalty, 1), values.real(frequency_penalty, 0),
            values.real(presence_penalty, 0)};
  }

  // A row's part of a History or a Table, as a matrix of one row. A kernel may read this before it
  // has refused a bad row or length, so both are clamped.
  template <class Values>
  LOTCAST_HD arrays::Matrix past(const View& table, const Values& values) const {
    const arrays::Matrix all(table);
    return all.one_row(clamped(values.integer(history_row, values.row), all.rows - 1));
  }
  template <class Values>
  LOTCAST_HD arrays::Matrix past(const View& lists, const PerRow& length,
                                 const Values& values) const {
    arrays::Matrix list = past(lists, values);
    list.columns = clamped(values.integer(length, list.columns), list.columns);
    return list;
  }

  // Whether the host can tell which ids of a History count, and read them.
  bool host_reads(const View& lists, const History& kind) const {
    return std::max({lists.location.gpu, kind.length.gpu(), history_row.gpu()}) == kHost;
  }

  LOTCAST_HD Edits edits(const Node& at) const { return edits(at, arrays::RowValues{at.row}); }
  template <class Values>
  LOTCAST_HD Edits edits(const Node& at, const Values& values) const {
    Edits edits;
    if (scores() && mode == LogprobsMode::raw) {
      return edits;
    }
    set_mask(edits, allowed, at);
    if (allowed_ids.present) {
      edits.listed = true;
      edits.allowed_ids = list_at(allowed_ids, at);
    }
    if (bias.ids.present) {
      edits.bias_ids = list_at(bias.ids, at);
      edits.bias_values = list_at(bias.values, at);
    }
    if (penalised) {
      edits.penalties = penalties(values);
    }
    if (numerics::any(edits.penalties)) {
      edits.history = arrays::numbers(past(history, history_length, values), 0);
      edits.drafts = at.path;
      edits.counts =
          output_counts.present ? arrays::numbers(past(output_counts, values), 0) : Numbers();
      edits.prompt_length = prompt.present ? 0 : values.integer(prompt_length, 0);
    }
    // The prompt matters to the repetition penalty alone.
    if (edits.penalties.repetition == 1.0F) {
      edits.history = edits.history.from(edits.prompt_length);
      edits.prompt_length = 0;
    } else if (prompt.present || prompt_mask.present) {
      edits.prompt = arrays::numbers(past(prompt, prompt_length, values), 0);
      edits.prompt_words = arrays::numbers(past(prompt_mask, values), 0);
    }
    return edits;
  }
};

}  // namespace lotcast::sampling
