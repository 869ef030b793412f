// The table of options. Each entry has an option's name, flags and help, its field, and its kind.
//
// Everything that handles options in general visits this table: the checks on the host and on a
// GPU, the overlap test, the copy to a GPU, the ranks' digest, Python's keywords and their help.
// Each visitor has an overload for every kind, so a new option of an existing kind needs only its
// entry here and the code that applies it.
#pragma once

#include <algorithm>
#include <cfloat>
#include <span>

#include "arrays/seeds.h"
#include "lotcast/options.h"

namespace lotcast::sampling {

// The sampling calls. In an option's flags they say which calls take the option.
enum Operation : uint32_t {
  kSample = 1 << 0,
  kSampleFromProbs = 1 << 1,
  kVerify = 1 << 2,
  kScore = 1 << 3,
  kProbabilities = 1 << 4,
  kKept = 1 << 5,
};
inline constexpr const char* kOperationNames[] = {"sample", "sample_from_probs", "verify",
                                                  "score",  "probabilities",     "kept"};

// Sets of calls: those that draw tokens, that take sharded rows, and that take logits.
inline constexpr uint32_t kDraws = kSample | kSampleFromProbs | kVerify;
inline constexpr uint32_t kOnShards = kSample | kVerify | kScore;
inline constexpr uint32_t kOnLogits = kOnShards | kProbabilities | kKept;
inline constexpr uint32_t kEveryCall = kOnLogits | kDraws;

// An option's other flags.
inline constexpr uint32_t kAlters = 1 << 8;       // When on, it changes the distribution by itself.
inline constexpr uint32_t kPenalty = 1 << 9;      // It is a penalty, or matters only to one.
inline constexpr uint32_t kNoise = 1 << 10;       // It chooses the noise, as a seed does.
inline constexpr uint32_t kPositional = 1 << 11;  // It is an argument of its call, not a keyword.
inline constexpr uint32_t kLocates = 1 << 12;     // It says where to read another option's array.

using arrays::Integers;
using arrays::Option;
using arrays::Reals;

// An option's kind says how to check, copy, hash and parse it. arrays/option.h has the kinds that
// are a number for each row, and these are the rest.
struct Ids {      // Token ids, `[B, n]`, or `[n]` for every row. -1 pads.
  bool per_node;  // Whether `[B, nodes, n]` is also accepted.
};
struct History {  // Token ids, in a row that `history_row` picks. Any negative id pads.
  const PerRow& length;
};
struct Table {  // A 32-bit entry for every so many tokens, in a row that `history_row` picks.
  int tokens;

  LOTCAST_HD bool covers(const View& table, int64_t vocab) const {
    return !table.present || table.shape.back() * tokens >= vocab;
  }
};
struct Mask {};     // A bool for each token, or 32 tokens to a word.
struct Amounts {};  // Ids, with a number for each.
struct Parents {};  // A node of the draft tree for each draft.
struct Offsets {};  // Where each row's nodes begin in flat logits.
struct Probs {};    // A row of probabilities for each draft.
struct Setting {};  // One value for the whole call, which all ranks must share.
// A Setting that is an enum.
struct Choice : Setting {
  std::array<const char*, 4> names;  // The enumerators' names in order, then nulls.

  std::span<const char* const> choices() const {
    return {names.begin(), std::ranges::find(names, nullptr)};
  }
};
struct Local {};  // One value for the whole call, which may differ between ranks.

// What any of the calls can be given, beside its logits and its outputs.
struct Arguments : SampleOptions {
  View tokens{}, drafts{}, parents{}, draft_probs{}, node_offsets{};
  bool nextn = false;
};

// The range of `logprobs`. It is outside the table because DrawShape checks it too, with no call.
LOTCAST_HD constexpr Integers top_counts() {
  return {-1, -1, kMaxVocabSize, "in [0, 2^22], or -1 for none"};
}

LOTCAST_HD constexpr int64_t width_of(const View& lists, int64_t if_absent) {
  return lists.shape.count > 0 ? lists.shape.back() : if_absent;
}

// How many rows `history_row` can pick from: 0 if no option is a table.
LOTCAST_HD constexpr int64_t shortest_table(const SampleOptions& o) {
  const auto rows = [](const View& view) {
    return view.shape.count == 2 ? view.shape[0] : INT64_MAX;
  };
  const int64_t least =
      std::min({rows(o.history), rows(o.prompt), rows(o.output_counts), rows(o.prompt_mask)});
  return least == INT64_MAX ? 0 : least;
}

// Calls row(option, field, kind) for each option.
// clang-format off
template <class Options, class Row>
LOTCAST_HD_CONSTEXPR void each_option(Options& o, Row&& row) {
  constexpr uint32_t kFilter = kOnLogits | kAlters;
  row({"temperature", kFilter, "Divides the logits. 0 is greedy."},
      o.temperature, Reals{1, 0, FLT_MAX, "finite and at least 0"});
  row({"top_k", kFilter, "Keeps the k likeliest tokens. 0 keeps all."},
      o.top_k, Integers{0, -1, INT64_MAX, "positive, or 0 or -1 for off"});
  row({"top_p", kFilter, "Keeps the nucleus: the fewest likeliest tokens with this probability."},
      o.top_p, Reals{1, 0, 1, "in [0, 1]"});
  row({"min_p", kFilter, "Keeps the tokens with at least this share of the highest probability."},
      o.min_p, Reals{0, 0, 1, "in [0, 1]"});
  row({"filter_order", kOnLogits, "The engine whose order of filters to match: transformers, vllm, "
       "sglang or llama.cpp."},
      o.filter_order, Choice{{}, {"transformers", "vllm", "sglang", "llama.cpp"}});

  arrays::each_seed_option(o, kDraws | kNoise, row);
  row({"seeded", kDraws | kNoise, "Which rows use their seed. The others get fresh noise, as does a "
       "row whose seed is None."},
      o.seeded, arrays::Flags(true));
  row({"nextn", kSampleFromProbs, "Use the uniform of a next-n draft head, not the main head's."},
      o.nextn, Setting{});

  row({"logprobs", kOnShards, "Report logprobs and ranks, with so many top tokens. -1 is off."},
      o.logprobs, top_counts());
  row({"logprobs_mode", kOnShards, "Whose logprobs: the incoming logits' (raw, the default), those "
       "after edits and temperature (tempered), or those after the filters too (processed)."},
      o.logprobs_mode, Choice{{}, {"raw", "tempered", "processed"}});
  row({"rank_ties", kOnShards, "The rank of a token among equal logits: its place by id, or the last "
       "place, as in vLLM."},
      o.rank_ties, Choice{{}, {"id", "last"}});

  row({"allowed", kFilter, "The tokens that may be drawn: a bool for each, or an int32 bitmask."},
      o.allowed, Mask{});
  row({"allowed_ids", kFilter, "The tokens that may be drawn, as ids."},
      o.allowed_ids, Ids{.per_node = true});
  row({"bias", kFilter, "Added to logits: {id: amount}, one such dict per row, or (ids, amounts)."},
      o.bias, Amounts{});

  // A penalty must be off unless there is a history. Drafts continue the history, so they suffice.
  const bool has_history = o.history.present || o.prompt.present || o.output_counts.present ||
                           o.prompt_mask.present || o.drafts.present;
  const Reals subtracted = has_history ? Reals{0, -FLT_MAX, FLT_MAX, "finite"}
                                       : Reals{0, 0, 0, "0 without a history, which may be empty"};
  constexpr uint32_t kPast = kOnLogits | kPenalty;
  // The numbers come before the arrays, since an array is checked only where they point.
  row({"history_length", kPast | kLocates, "How many columns of the history to read. Anything may "
       "stand past them."},
      o.history_length, Integers{0, 0, width_of(o.history, 0), "in [0, the width of history]"});
  row({"history_row", kPast | kLocates, "Which row to use of history, prompt, output_counts and "
       "prompt_mask, when those are tables with a row for each of an engine's slots."},
      o.history_row,
      Integers{0, 0, shortest_table(o) - 1, "at least 0, and less than the rows of each table"});
  row({"prompt_length", kPast, "How much of the history is the prompt, which the frequency and "
       "presence penalties do not count. With prompt, how many columns of that to read."},
      o.prompt_length,
      o.prompt.present ? Integers{0, 0, width_of(o.prompt, 0), "in [0, the width of prompt]"}
      : Integers{0, 0, width_of(o.history, INT64_MAX), "in [0, the width of history]"});
  row({"history", kPast, "The token ids so far, which the penalties count. A negative id pads."},
      o.history, History{o.history_length});
  row({"prompt", kPast, "The prompt's ids, if the history holds only the output."},
      o.prompt, History{o.prompt_length});
  row({"output_counts", kPast, "How often each token was generated: int32 [B, V]. It spares a long "
       "history from being counted again."},
      o.output_counts, Table{.tokens = 1});
  row({"prompt_mask", kPast, "The prompt's tokens as an int32 bitmask, to go with output_counts."},
      o.prompt_mask, Table{.tokens = 32});
  row({"repetition_penalty", kFilter | kPenalty, "Divides the positive logits of the tokens in the "
       "history, and multiplies the negative ones."},
      o.repetition_penalty,
      has_history ? Reals{1, FLT_TRUE_MIN, FLT_MAX, "finite and above 0"}
                  : Reals{1, 1, 1, "1 without a history, which may be empty"});
  row({"frequency_penalty", kFilter | kPenalty, "Subtracted each time that a token was generated."},
      o.frequency_penalty, subtracted);
  row({"presence_penalty", kFilter | kPenalty, "Subtracted once if a token was generated."},
      o.presence_penalty, subtracted);

  row({"tokens", kScore | kPositional}, o.tokens, Ids{.per_node = false});
  row({"drafts", kVerify | kPositional}, o.drafts, Ids{.per_node = false});
  row({"parents", kVerify, "Each draft's parent node, for a tree. By default they are a chain."},
      o.parents, Parents{});
  row({"node_offsets", kVerify, "For flat logits [N, V]: where each row's nodes begin, and then N."},
      o.node_offsets, Offsets{});
  row({"draft_probs", kVerify, "What a chain was drawn from, [B, n, V], for rejection sampling."},
      o.draft_probs, Probs{});

  row({"valid_vocab_size", kEveryCall, "How many tokens exist. Later columns are padding."},
      o.valid_vocab_size, Setting{});
  row({"bad_token", kDraws, "The token of a row that has none to draw."}, o.bad_token, Setting{});
  row({"group", kOnShards, "The ranks that hold the other columns of these rows."},
      o.group, Local{});
  row({"vocab_offset", kOnShards, "With a group, the id of this rank's first column."},
      o.vocab_offset, Local{});
  row({"device", kEveryCall, "From open_device. By default the call runs where its arrays are."},
      o.device, Local{});
}
// clang-format on

// A Setting's value as an integer, or 0 if it is an empty optional.
template <class Field>
int64_t plain_value(const Field& field) {
  if constexpr (requires { field.has_value(); }) {
    return field ? plain_value(*field) : 0;
  } else {
    return static_cast<int64_t>(field);
  }
}

// Calls visit(option, array, kind) for each PerRow and View in the table.
template <class Options, class Visit>
void each_array(Options& options, const Visit& visit) {
  each_option(options, [&]<class Kind>(const Option& option, auto& field, const Kind& kind) {
    if constexpr (std::is_same_v<Kind, Amounts>) {
      visit(option, field.ids, kind);
      visit(option, field.values, kind);
    } else if constexpr (!std::is_base_of_v<Setting, Kind> && !std::is_same_v<Kind, Local>) {
      visit(option, field, kind);
    }
  });
}

}  // namespace lotcast::sampling
