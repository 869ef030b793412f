// The shapes of results, the results that own their arrays, and the error for a row's bad status.
#include <algorithm>

#include "sampling/call.h"

namespace lotcast {
namespace {

template <class T>
MutableView resized(std::vector<T>& vector, const Dims& shape, bool wanted = true) {
  vector.resize(wanted ? static_cast<size_t>(shape.product()) : 0);
  return wanted ? MutableView(vector.data(), shape) : MutableView();
}

// Checks the `logprobs` option alone, and returns its largest value.
int64_t checked_top_n(const Dims& logits, const PerRow& logprobs, bool drafts) {
  const char* operation = drafts ? "verify" : "sample";
  sampling::check_shape(operation, "logits", logits, drafts);
  arrays::PerRowChecker{operation, logits.count > 1 ? logits[0] : 1, logprobs.gpu()}(
      {"logprobs"}, logprobs, sampling::top_counts());
  return sampling::largest_top_n(logprobs);
}

// Indexed by Status. Status::ok needs no message, so entry 0 serves for unknown codes.
constexpr const char* kRowFaults[] = {
    "has a status that no call sets",
    "has a NaN logit",
    "has nothing to draw: every token is masked, at -inf or at probability 0",
    "has a negative, infinite or NaN probability",
    "has a parameter or id out of range; the same call on host arrays names it",
    "has other or bad options on another rank, or slices that do not tile it",
    "had too many contenders on one shard; draw it again with another seed"};

}  // namespace

DrawShape::DrawShape(const Dims& logits, const PerRow& logprobs_option, bool drafts)
    : DrawShape(logits, logprobs_option, checked_top_n(logits, logprobs_option, drafts), drafts) {}

DrawShape::DrawShape(const Dims& logits, const PerRow& logprobs_option, int64_t largest,
                     bool drafts)
    : tokens(arrays::leading(logits)),
      status(drafts ? arrays::leading(tokens) : tokens),
      top(arrays::appended(tokens, std::max<int64_t>(largest, 0))),
      // A per-row or GPU array turns logprobs on whatever its values, so that `out` can be reused
      // when they change.
      logprobs(largest >= 0 || logprobs_option.size() != PerRow::kScalar ||
               logprobs_option.gpu() != kHost),
      drafts(drafts) {}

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
  const auto code = static_cast<size_t>(*first);
  const char* cause = kRowFaults[code < std::size(kRowFaults) ? code : 0];
  const auto count = std::count_if(first, status.end(), bad);
  fail<std::domain_error>(operation, "row ", first - status.begin(), " ", cause,
                          count > 1 ? text(" (", count, " bad rows in all)") : "");
}

}  // namespace lotcast
