// What a sampling call can ask for. docs/sampling.md gives the rules.
#pragma once

#include <cstdint>
#include <optional>

#include "lotcast/view.h"

namespace lotcast {

class Device;
class Group;

inline constexpr int64_t kMaxVocabSize = int64_t{1} << 22;
inline constexpr int64_t kMaxBatchSize = int64_t{1} << 20;

/// Why a row has no token.
enum class Status : int32_t {
  ok = 0,
  nan = 1,              ///< A logit is NaN.
  nothing_to_draw = 2,  ///< Every token is masked, at -inf, or has probability 0.
  bad_probability = 3,  ///< A probability is negative, infinite or NaN.
  // A GPU reports these as a status, where the host would throw or exchange more.
  bad_parameter = 4,   ///< A parameter or id of this row, in device memory, is out of range.
  ranks_disagree = 5,  ///< The ranks' options differ, or their slices do not tile the row.
  front_overflow = 6,  ///< A shard's summary did not fit: less than one row in 10^17.
};

/// Which engine's order of filters to match: it decides what top-p is measured against.
enum class FilterOrder : uint8_t { transformers, vllm, sglang, llama_cpp };

/// Which distribution logprobs are taken from.
enum class LogprobsMode : uint8_t {
  raw,        ///< The incoming logits.
  tempered,   ///< After masks, bias, penalties and temperature, before the filters.
  processed,  ///< The distribution drawn from.
};

/// The rank of a token whose logit equals others'.
enum class RankTies : uint8_t {
  id,    ///< Its place in rank order, where the lower id comes first.
  last,  ///< The place of the last of them, as vLLM reports.
};

/// Amounts added to logits: `[B, n]`, or `[n]` for every row. For verify also `[B, nodes, n]`. Id
/// -1 pads.
struct Bias {
  View ids{};     ///< Token ids. The amounts of a repeated id add up.
  View values{};  ///< float32 or float64, shaped like `ids`. -inf bans a token.
};

/// The options of the calls that take logits. A PerRow is one number, or one for each row. A View
/// is absent by default. Arrays are borrowed until the call returns.
struct SampleOptions {
  PerRow temperature{};  ///< Divides the logits; 0 is greedy. Default 1.
  PerRow top_k{};        ///< Keeps the k likeliest tokens. Default 0, which like -1 keeps all.
  PerRow top_p{};        ///< Keeps the nucleus with this much probability. Default 1.
  PerRow min_p{};        ///< Keeps probabilities of at least this times the highest. Default 0.
  PerRow seed{};         ///< 64 bits that make the draw reproducible. By default, fresh noise.
  PerRow position{};     ///< The drawn token's index in its sequence. Required with a seed.
  /// Tells apart rows that share a seed. The default is 0 with a seed for each row, and otherwise
  /// the row's index.
  PerRow stream{};
  PerRow logprobs{};  ///< Reports logprobs, with this many top tokens. Default -1, for none.
  /// Which distribution logprobs are taken from. It is raw by default, but score requires it to be
  /// set if an option is on that raw mode would ignore.
  std::optional<LogprobsMode> logprobs_mode{};
  /// The tokens that may be drawn; by default all. It has a bool for each token, or 32-bit words of
  /// 32 tokens each: `[B, n]`, or `[n]` for every row. For verify also `[B, nodes, n]`.
  View allowed{};
  Bias bias{};  ///< Added to the logits, before the penalties. By default none.
  /// The token ids so far, `[B, n]` or `[n]`, which the penalties count. Any negative id pads.
  View history{};
  /// The prompt's length: how many leading columns of `history` the frequency and presence
  /// penalties skip, by default 0. With `prompt` it is how many columns of that are read instead.
  PerRow prompt_length{};
  /// Divides the positive logits of tokens in `history`, and multiplies the negative. Default 1.
  PerRow repetition_penalty{};
  PerRow frequency_penalty{};  ///< Subtracted for each time a token was generated. Default 0.
  PerRow presence_penalty{};   ///< Subtracted once if a token was generated. Default 0.
  FilterOrder filter_order = FilterOrder::transformers;  ///< The engine to match.
  /// How many tokens exist; later columns are padding. By default the Sampler's, or every column.
  std::optional<int64_t> valid_vocab_size{};
  int32_t bad_token = -1;  ///< The token of a row whose status is not ok.
  /// The randomness of a call without a seed, from the caller's generator. By default it comes
  /// from the operating system. It is one integer, which may be on the GPU.
  PerRow entropy{};
  const Device* device = nullptr;  ///< By default the Sampler's, or else default_device().
  /// The ranks that hold the other columns of these rows. All pass the same options, with ids and
  /// masks over the whole vocabulary, and all get the same results. By default rows are whole.
  Group* group = nullptr;
  std::optional<int64_t> vocab_offset{};  ///< With a group, the id of this rank's first column.
  /// If present, only these ids may be drawn. It has the shapes of `allowed`, and a token must pass
  /// both. Id -1 pads.
  View allowed_ids{};
  PerRow history_length{};  ///< How many columns of `history` are read. By default all.
  /// Which row to use of `history`, `prompt`, `output_counts` and `prompt_mask`, which may then
  /// have any number of rows. By default each row uses its own.
  PerRow history_row{};
  View prompt{};  ///< The prompt's ids, in the form of `history`, which then holds only the output.
  /// How often each token was generated, beside those in `history`: int32 `[B, V]` or `[V]`.
  View output_counts{};
  /// The prompt's tokens as 32-bit words of 32 tokens each, `[B, ceil(V / 32)]` or one such row.
  View prompt_mask{};
  /// A bool or an integer for each row. A row with 0 has fresh noise, as if there were no `seed`.
  PerRow seeded{};
  RankTies rank_ties = RankTies::id;  ///< It changes only the ranks that are reported.
};

/// The options of sample_from_probs. Their meanings and defaults are those in SampleOptions.
struct ProbsOptions {
  PerRow seed{};
  PerRow position{};
  PerRow stream{};
  bool nextn = false;  ///< Use the uniform of a next-n draft head, not the main head's.
  std::optional<int64_t> valid_vocab_size{};
  int32_t bad_token = -1;
  PerRow entropy{};
  const Device* device = nullptr;
  PerRow seeded{};
};

/// The draft tokens that verify checks. Node 0 is the context, and node i + 1 is draft i.
struct Drafts {
  View tokens{};   ///< `[B, n]`. Id -1 pads.
  View parents{};  ///< Each draft's parent node, `[B, n]` or `[n]`. A chain if absent.
  /// `[B, n, V]`: what a chain was drawn from. It asks for rejection sampling. Its rows may be
  /// shorter than the logits', and the tokens past them then have probability 0.
  View probs{};
  /// `[B + 1]`, if the logits are flat, `[N, V]`: row b's nodes are those from entry b up to entry
  /// b + 1. A mask or bias may then also be `[N, ...]`, and `probs` may be `[N - B, V]`.
  View node_offsets{};
};

}  // namespace lotcast
