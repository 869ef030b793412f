#include "sampling/request.h"

#include <cmath>

namespace lotcast::sampling {

int64_t largest_top_n(const char* operation, const PerRow& logprobs, int64_t rows) {
  int64_t largest = -1;
  check::PerRowChecker(operation, rows)
      .integers("logprobs", logprobs, "in [0, 2^22], or -1 for none", [&](int64_t n) {
        largest = std::max(largest, n);
        return n >= -1 && n <= kMaxVocabSize;
      });
  return largest;
}

Request::Request(const char* operation, const SampleOptions& options, int64_t rows, int64_t nodes)
    : operation_(operation), options_(options), rows_(rows) {
  const check::PerRowChecker require(operation, rows);
  check_filters(require);
  check_penalties(require);
  check_bias();
  check_mask(nodes);
}

void Request::check_filters(const check::PerRowChecker& require) {
  const auto share = [](float value) { return value >= 0 && value <= 1; };
  require.reals("temperature", options_.temperature, "finite and at least 0",
                [](float value) { return value >= 0 && std::isfinite(value); });
  require.reals("top_p", options_.top_p, "in [0, 1]", share);
  require.reals("min_p", options_.min_p, "in [0, 1]", share);
  require.integers("top_k", options_.top_k, "positive, or 0 or -1 for off", [&](int64_t k) {
    largest_k_ = std::max(largest_k_, k);
    return k >= -1;
  });
  largest_top_n_ = largest_top_n(operation_, options_.logprobs, rows_);
  if (options_.filter_order > FilterOrder::llama_cpp || mode() > LogprobsMode::processed) {
    check::fail(operation_, "filter_order and logprobs_mode must be among their enumerators");
  }
}

void Request::check_penalties(const check::PerRowChecker& require) {
  const auto subtracted = [&](float value) {
    penalised_ = penalised_ || value != 0;
    return std::isfinite(value);
  };
  require.reals("frequency_penalty", options_.frequency_penalty, "finite", subtracted);
  require.reals("presence_penalty", options_.presence_penalty, "finite", subtracted);
  require.reals("repetition_penalty", options_.repetition_penalty, "finite and above 0",
                [&](float value) { return subtracted(value - 1) && value > 0; });
  history_ = check::per_row_lists(operation_, "history", options_.history, rows_);
  require.integers(
      "prompt_length", options_.prompt_length, "in [0, the width of history]", [&](int64_t length) {
        return length >= 0 && (length <= history_.columns || !options_.history.present);
      });
}

void Request::check_bias() {
  const Bias& bias = options_.bias;
  if (bias.ids.present != bias.values.present || bias.ids.shape != bias.values.shape) {
    check::fail(operation_, "bias must have ids and values of one shape, but has ", bias.ids.shape,
                " and ", bias.values.shape);
  }
  bias_ids_ = check::per_row_lists(operation_, "bias", bias.ids, rows_);
  bias_values_ = check::per_row_lists(operation_, "bias", bias.values, rows_);
  if (bias_ids_.columns == 0 || bias_ids_.rows == 0) {
    return;
  }
  check::require_integers(operation_, "bias ids", bias.ids.dtype);
  if (bias.values.dtype != DType::float32 && bias.values.dtype != DType::float64) {
    check::fail<TypeError>(operation_, "bias values must be float32 or float64, but are ",
                           bias.values.dtype);
  }
  for (int64_t row = 0; row < bias_values_.rows; ++row) {
    for (int64_t i = 0; i < bias_values_.columns; ++i) {
      if (std::isnan(bias_values_.real(row, i)) && bias_ids_.integer(row, i) != -1) {
        check::fail(operation_, "bias must not be NaN, but row ", row, " has that for id ",
                    bias_ids_.integer(row, i));
      }
    }
  }
}

void Request::check_mask(int64_t nodes) const {
  const View& allowed = options_.allowed;
  if (!allowed.present) {
    return;
  }
  if (allowed.dtype != DType::int32 && allowed.dtype != DType::uint32) {
    check::fail<TypeError>(operation_, "allowed must be int32 words of 32 tokens each, but is ",
                           allowed.dtype);
  }
  if (allowed.shape.count != 3) {
    check::per_row_lists(operation_, "allowed", allowed, rows_);
  } else if (allowed.shape[0] != rows_ || allowed.shape[1] != nodes) {
    check::fail(operation_, "allowed must have shape [", rows_, ", ", nodes, ", words], but has ",
                allowed.shape);
  }
  check::require_adjacent_columns(operation_, "allowed", allowed);
}

void Request::set_vocab(int32_t vocab) {
  vocab_ = vocab;
  check::require_ids(operation_, "bias", bias_ids_, vocab);
  check::require_ids(operation_, "history", history_, vocab);
}

void Request::check_top_k(std::optional<int64_t> max_top_k) const {
  if (max_top_k && largest_k_ > *max_top_k) {
    const auto expected = check::text("at most the Sampler's max_top_k of ", *max_top_k);
    check::PerRowChecker(operation_, rows_)
        .integers("top_k", options_.top_k, expected.c_str(),
                  [&](int64_t k) { return k <= *max_top_k || k >= vocab_; });
  }
}

bool Request::needs_noise() const {
  for (int64_t row = 0; row < rows_; ++row) {
    if (!plan(row).greedy()) {
      return true;
    }
  }
  return false;
}

cpu::ScratchNeeds Request::scratch_needs(int64_t width, bool whole_sets) const {
  const bool processed = largest_top_n_ >= 0 && mode() == LogprobsMode::processed;
  return {.width = width,
          .patches = bias_ids_.columns + (penalised_ ? history_.columns + 1 : 0),
          .ranked = largest_top_n_,
          .masks = options_.allowed.present,
          .cuts = whole_sets || processed || largest_k_ > cpu::kListLimit};
}

select::Plan Request::plan(int64_t row) const {
  const int64_t k = check::integer_at(options_.top_k, row, 0);
  return {check::real_at(options_.temperature, row, 1),
          k > 0 && k < vocab_ ? static_cast<int32_t>(k) : 0, check::real_at(options_.top_p, row, 1),
          check::real_at(options_.min_p, row, 0), options_.filter_order};
}

cpu::Edits Request::edits(int64_t row, int64_t node, cpu::Numbers drafts) const {
  cpu::Edits edits;
  if (const View& allowed = options_.allowed; allowed.present) {
    const bool shared = allowed.shape.count == 1 || allowed.shape[0] == 1;
    edits.masked = true;
    edits.allowed = static_cast<const uint32_t*>(allowed.data) +
                    (shared ? 0 : row * allowed.strides[0]) +
                    (allowed.shape.count == 3 ? node * allowed.strides[1] : 0);
    edits.allowed_words = allowed.shape.back();
  }
  if (bias_ids_.columns > 0) {
    edits.bias_ids = numbers(bias_ids_, row);
    edits.bias_values = numbers(bias_values_, row);
  }
  if (penalised_) {
    edits.penalties = {check::real_at(options_.repetition_penalty, row, 1),
                       check::real_at(options_.frequency_penalty, row, 0),
                       check::real_at(options_.presence_penalty, row, 0)};
  }
  if (rules::any(edits.penalties)) {
    edits.history = numbers(history_, row);
    edits.prompt_length = check::integer_at(options_.prompt_length, row, 0);
    edits.drafts = drafts;
  }
  return edits;
}

}  // namespace lotcast::sampling
