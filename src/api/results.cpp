// Results that own their arrays, and the calls that return them.
#include <algorithm>

#include "lotcast/sampler.h"
#include "sampling/batch.h"
#include "sampling/check_options.h"

namespace lotcast {
namespace {

template <class T>
MutableView resized(std::vector<T>& vector, const Dims& shape, bool wanted = true) {
  vector.resize(wanted ? static_cast<size_t>(shape.product()) : 0);
  return wanted ? MutableView(vector.data(), shape) : MutableView();
}

template <class T>
ValuesView resized(Values<T>& result, const Dims& logits, const Dims& shape) {
  return {resized(result.values, shape), resized(result.status, arrays::leading(logits))};
}

const char* cause_of(Status status) {
  switch (status) {
    case Status::nan:
      return "has a NaN logit";
    case Status::nothing_to_draw:
      return "has nothing to draw: every token is masked, at -inf or at probability 0";
    case Status::bad_probability:
      return "has a negative, infinite or NaN probability";
    case Status::bad_parameter:
      return "has a parameter or id out of range; the same call on host arrays names it";
    case Status::ranks_disagree:
      return "has other options on another rank, or slices that do not tile it";
    case Status::front_overflow:
      return "had too many contenders on one shard; draw it again with another seed";
    default:
      return "has a status that no call sets";
  }
}

}  // namespace

DrawShape::DrawShape(const Dims& logits, const PerRow& logprobs_option, bool drafts)
    : tokens(arrays::leading(logits)),
      status(drafts ? arrays::leading(tokens) : tokens),
      drafts(drafts) {
  const char* operation = drafts ? "verify" : "sample";
  sampling::check_shape(operation, "logits", logits, drafts);
  const int64_t largest =
      sampling::largest_top_n(operation, logprobs_option, status.product(), logprobs_option.gpu());
  // An array asks for the same results whatever its values, so that `out` can be reused.
  logprobs =
      largest >= 0 || logprobs_option.size() != PerRow::kScalar || logprobs_option.gpu() != kHost;
  top = arrays::appended(tokens, std::max<int64_t>(largest, 0));
}

DrawView Draw::resize(const DrawShape& shape) {
  return {resized(tokens, shape.tokens),
          resized(status, shape.status),
          resized(logprobs, shape.tokens, shape.logprobs),
          resized(ranks, shape.tokens, shape.logprobs),
          resized(top_tokens, shape.top, shape.logprobs),
          resized(top_logprobs, shape.top, shape.logprobs),
          resized(accepted, shape.status, shape.drafts),
          resized(nodes, shape.tokens, shape.drafts)};
}

Dims mask_shape(const Dims& logits) {
  return arrays::appended(arrays::leading(logits), (logits.back() + 31) / 32);
}

void check_status(std::span<const Status> status, const char* operation) {
  const auto bad = [](Status row) { return row != Status::ok; };
  const auto first = std::find_if(status.begin(), status.end(), bad);
  if (first == status.end()) {
    return;
  }
  const char* cause = cause_of(*first);
  const auto count = std::count_if(first, status.end(), bad);
  fail<std::domain_error>(operation, "row ", first - status.begin(), " ", cause,
                          count > 1 ? text(" (", count, " bad rows in all)") : "");
}

Draw Sampler::sample(const Logits& logits, const SampleOptions& options) {
  Draw draw;
  sample(logits, options, draw.resize({logits.shape, options.logprobs, false}));
  return draw;
}

Draw Sampler::sample_from_probs(const View& probs, const ProbsOptions& options) {
  sampling::check_shape("sample_from_probs", "probs", probs.shape, false);
  Draw draw;
  sample_from_probs(probs, options, draw.resize({probs.shape, {}, false}));
  return draw;
}

Draw Sampler::verify(const Logits& logits, const Drafts& drafts, const SampleOptions& options) {
  Draw draw;
  verify(logits, drafts, options, draw.resize({logits.shape, options.logprobs, true}));
  return draw;
}

Values<float> Sampler::score(const Logits& logits, const View& tokens,
                             const SampleOptions& options) {
  sampling::check_shape("score", "logits", logits.shape, false);
  sampling::read_scored(arrays::leading(logits.shape), tokens, logits.location.gpu);
  Values<float> result;
  score(logits, tokens, options, resized(result, logits.shape, tokens.shape));
  return result;
}

Values<float> Sampler::probabilities(const Logits& logits, const SampleOptions& options) {
  sampling::check_shape("probabilities", "logits", logits.shape, false);
  Values<float> result;
  probabilities(logits, options, resized(result, logits.shape, logits.shape));
  return result;
}

Values<int32_t> Sampler::kept(const Logits& logits, const SampleOptions& options) {
  sampling::check_shape("kept", "logits", logits.shape, false);
  Values<int32_t> result;
  kept(logits, options, resized(result, logits.shape, mask_shape(logits.shape)));
  return result;
}

}  // namespace lotcast
