// What sampling calls give back: in the caller's arrays, or in vectors of their own.
#pragma once

#include <span>
#include <vector>

#include "lotcast/options.h"

namespace lotcast {

/// Where a draw is written. `[B]` is the logits' shape without its last axis, except that verify's
/// `status` and `accepted` have one entry per sequence. What was not asked for may be absent.
struct DrawView {
  MutableView tokens{};        ///< int32 `[B]`
  MutableView status{};        ///< int32 `[B]`
  MutableView logprobs{};      ///< float32 `[B]`: NaN where there is none
  MutableView ranks{};         ///< int32 `[B]`: from 1, and 0 where there is none
  MutableView top_tokens{};    ///< int32 `[B, n]`: -1 pads
  MutableView top_logprobs{};  ///< float32 `[B, n]`: -inf pads
  MutableView accepted{};      ///< verify, int32: how many drafts were accepted
  MutableView nodes{};         ///< verify, int32: the node that each token was drawn at; -1 pads
};

/// The shapes of a DrawView.
struct DrawShape {
  Dims tokens;            ///< Also the shape of `logprobs`, `ranks` and `nodes`.
  Dims status;            ///< Also the shape of `accepted`.
  Dims top;               ///< The shape of `top_tokens` and `top_logprobs`.
  bool logprobs = false;  ///< Whether the call reports logprobs.
  bool drafts = false;    ///< Whether the call is verify.

  /// For sample or sample_from_probs, or with `drafts` for verify.
  DrawShape(const Dims& logits, const PerRow& logprobs_option, bool drafts);
  /// The same with no checks, given the largest value in `logprobs_option`.
  DrawShape(const Dims& logits, const PerRow& logprobs_option, int64_t largest, bool drafts);
};

/// The shape of a mask over these logits: 32 tokens to a word.
Dims mask_shape(const Dims& logits);

/// Throws std::domain_error, naming the first bad row and its cause.
void check_status(std::span<const Status> status, const char* operation = "sample");

/// A DrawView's arrays, row-major.
struct Draw {
  std::vector<int32_t> tokens;
  std::vector<Status> status;
  std::vector<float> logprobs;
  std::vector<int32_t> ranks;
  std::vector<int32_t> top_tokens;
  std::vector<float> top_logprobs;
  std::vector<int32_t> accepted;
  std::vector<int32_t> nodes;

  /// Sizes the vectors, keeping their capacity, and returns views of them.
  DrawView resize(const DrawShape& shape);
  void check() const { check_status(status); }
};

/// The result of score, probabilities or kept, row-major. A bad row is NaN, or an empty mask.
template <class T>
struct Values {
  std::vector<T> values;
  std::vector<Status> status;

  void check() const { check_status(status); }
};

/// Where score, probabilities or kept writes.
struct ValuesView {
  MutableView values{};  ///< float32, or int32 for kept.
  MutableView status{};  ///< int32 `[B]`. It may be absent.
};

}  // namespace lotcast
