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

/// Whose order of filters to match: it decides what top-p is measured against.
enum class FilterOrder : uint8_t { transformers, vllm, sglang, llama_cpp };

enum class LogprobsMode : uint8_t {
  raw,        ///< The incoming logits.
  tempered,   ///< After masks, penalties and temperature, before the filters.
  processed,  ///< The distribution drawn from.
};

/// Amounts added to logits: `[B, n]`, or `[n]` for every row. Id -1 pads.
struct Bias {
  View ids{};
  View values{};
};

/// Whatever is left out is off. Arrays are borrowed until the call returns.
struct SampleOptions {
  PerRow temperature{};
  PerRow top_k{};
  PerRow top_p{};
  PerRow min_p{};
  PerRow seed{};
  PerRow position{};
  PerRow stream{};
  PerRow logprobs{};  ///< How many top tokens to report; -1 for no logprobs at all.
  /// Raw by default, but score needs to be told if it is given options that raw mode passes over.
  std::optional<LogprobsMode> logprobs_mode{};
  /// A bool for each token, or 32-bit words of 32 tokens each: `[B, n]`, or `[n]` for every row.
  /// For verify also `[B, nodes, n]`.
  View allowed{};
  Bias bias{};
  View history{};  ///< Token ids, `[B, n]` or `[n]`. Id -1 pads. A penalty needs it.
  PerRow prompt_length{};
  PerRow repetition_penalty{};
  PerRow frequency_penalty{};
  PerRow presence_penalty{};
  FilterOrder filter_order = FilterOrder::transformers;
  std::optional<int64_t> valid_vocab_size{};
  int32_t bad_token = -1;
  /// The randomness of a call without a seed, from a host's own generator. By default it comes
  /// from the operating system. It is one integer, which may be on the GPU.
  PerRow entropy{};
  const Device* device = nullptr;  ///< By default, the CPU as LOTCAST_* variables configure it.
  /// The ranks that hold the other columns of these rows. All pass the same options, with ids and
  /// masks over the whole vocabulary, and all get the same results.
  Group* group = nullptr;
  std::optional<int64_t> vocab_offset{};  ///< With a group, the id of this rank's first column.
  /// Only these ids may be drawn. It has the shapes of `allowed`, and both apply. Id -1 pads.
  View allowed_ids{};
};

/// The options of sample_from_probs, with the meanings above.
struct ProbsOptions {
  PerRow seed{};
  PerRow position{};
  PerRow stream{};
  bool nextn = false;  ///< Use the uniform of a next-n draft head, not the main head's.
  std::optional<int64_t> valid_vocab_size{};
  int32_t bad_token = -1;
  PerRow entropy{};
  const Device* device = nullptr;
};

/// The draft tokens that verify checks. Node 0 is the context, and node i + 1 is draft i.
struct Drafts {
  View tokens{};   ///< `[B, n]`. Id -1 pads.
  View parents{};  ///< Each draft's parent node, `[B, n]` or `[n]`. A chain if absent.
  View probs{};    ///< `[B, n, V]`: what a chain was drawn from. Asks for rejection sampling.
};

}  // namespace lotcast
