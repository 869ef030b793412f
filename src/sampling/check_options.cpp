#include "sampling/check_options.h"

#include "sampling/mask.h"

namespace lotcast::sampling {
namespace {

void read_bias(const char* operation, const Bias& bias, int64_t rows, int gpu, Request& to) {
  if (bias.ids.present != bias.values.present || bias.ids.shape != bias.values.shape) {
    fail(operation, "bias must have ids and values of one shape, but has ", bias.ids.shape, " and ",
         bias.values.shape);
  }
  to.bias_ids = arrays::per_row_lists(operation, "bias", bias.ids, rows, gpu);
  to.bias_values = arrays::per_row_lists(operation, "bias", bias.values, rows, gpu);
  if (to.bias_ids.columns == 0 || to.bias_ids.rows == 0) {
    return;
  }
  arrays::require_integers(operation, "bias ids", bias.ids.dtype);
  if (bias.values.dtype != DType::float32 && bias.values.dtype != DType::float64) {
    fail<TypeError>(operation, "bias values must be float32 or float64, but are ",
                    bias.values.dtype);
  }
  const bool readable = to.bias_ids.gpu == kHost && to.bias_values.gpu == kHost;
  for (int64_t row = 0; readable && row < to.bias_values.rows; ++row) {
    for (int64_t i = 0; i < to.bias_values.columns; ++i) {
      if (!to.admits_bias(row, i)) {
        fail(operation, "bias must not be NaN, but row ", row, " has that for id ",
             to.bias_ids.integer(row, i));
      }
    }
  }
}

}  // namespace

int64_t largest_top_n(const char* operation, const PerRow& logprobs, int64_t rows, int gpu) {
  int64_t largest = -1;
  arrays::PerRowChecker(operation, rows, gpu)
      .integers("logprobs", logprobs, "in [0, 2^22], or -1 for none", [&](int64_t n) {
        largest = std::max(largest, n);
        return n >= -1 && n <= kMaxVocabSize;
      });
  return largest;
}

Request read_request(const char* operation, const SampleOptions& options, int64_t rows,
                     int64_t nodes, bool has_drafts, int gpu) {
  Request request = {{operation, options, rows, gpu},
                     options.temperature,
                     options.top_k,
                     options.top_p,
                     options.min_p,
                     options.logprobs,
                     options.prompt_length,
                     options.repetition_penalty,
                     options.frequency_penalty,
                     options.presence_penalty,
                     options.allowed,
                     options.allowed_ids,
                     options.filter_order,
                     options.logprobs_mode.value_or(LogprobsMode::raw),
                     nodes,
                     INT64_MAX};
  request.history = arrays::per_row_lists(operation, "history", options.history, rows, gpu);
  if (options.history.present) {
    request.longest_prompt = request.history.columns;
  }
  request.has_history = options.history.present || has_drafts;
  const arrays::PerRowChecker require(operation, rows, gpu);
  request.each_rule(require);
  if (request.order > FilterOrder::llama_cpp || request.mode > LogprobsMode::processed) {
    fail(operation, "filter_order and logprobs_mode must be among their enumerators");
  }
  const auto subtracts = [](float value) { return value != 0; };
  request.penalised =
      arrays::may_have(options.frequency_penalty, subtracts) ||
      arrays::may_have(options.presence_penalty, subtracts) ||
      arrays::may_have(options.repetition_penalty, [](float value) { return value != 1; });
  read_bias(operation, options.bias, rows, gpu, request);
  check_masks(operation, options, rows, nodes, gpu);
  return request;
}

void require_mode_for_options(const SampleOptions& options, const Request& request) {
  if (options.logprobs_mode) {
    return;
  }
  const auto is_not = [](float off) { return [off](float value) { return value != off; }; };
  const std::pair<const char*, bool> given[] = {
      {"allowed", options.allowed.present},
      {"allowed_ids", options.allowed_ids.present},
      {"bias", request.bias_ids.columns > 0},
      {"a penalty", request.penalised},
      {"temperature", arrays::may_have(options.temperature, is_not(1))},
      {"top_k", arrays::may_have(options.top_k, [](float k) { return k > 0; })},
      {"top_p", arrays::may_have(options.top_p, is_not(1))},
      {"min_p", arrays::may_have(options.min_p, is_not(0))}};
  for (const auto& [name, is_on] : given) {
    if (is_on) {
      fail("score", name, " does nothing to raw logprobs, which are the default. Give ",
           "logprobs_mode: 'processed' applies every option, 'tempered' all but top_k, ",
           "top_p and min_p, and 'raw' none");
    }
  }
}

arrays::Matrix read_scored(const Dims& batch, const View& tokens, int gpu) {
  const int extra_axes = tokens.shape.count - batch.count;
  if (!tokens.present || extra_axes < 0 || extra_axes > 1 ||
      (batch.count == 1 && tokens.shape[0] != batch[0])) {
    fail("score", "tokens must have shape ", batch, ", or that and one more axis, but has ",
         tokens.shape);
  }
  arrays::require_readable("score", "tokens", tokens, gpu);
  if (batch.count == 1 && extra_axes == 0) {
    return arrays::Matrix(
        View(tokens.data, tokens.dtype, {tokens.shape[0], 1}, {tokens.strides[0], 1})
            .at(tokens.location));
  }
  return arrays::Matrix(tokens);
}

void check_ids(const char* operation, const Request& request) {
  const View& lists = request.allowed_ids;
  for (int64_t i = 0; lists.present && i < (lists.shape.count == 3 ? lists.shape[0] : 1); ++i) {
    arrays::require_ids(operation, "allowed_ids", arrays::matrix_at(lists, i), request.vocab);
  }
  arrays::require_ids(operation, "bias", request.bias_ids, request.vocab);
  arrays::require_ids(operation, "history", request.history, request.vocab);
  arrays::require_ids(operation, "tokens", request.scored, request.vocab);
  arrays::require_ids(operation, "drafts", request.tree.tokens(), request.vocab);
}

void check_top_k(const char* operation, const Request& request, int64_t rows, int gpu) {
  for (int64_t row = 0, end = arrays::on_host(request.top_k); row < end; ++row) {
    if (!request.admits_top_k(arrays::integer_at(request.top_k, row, 0))) {
      const auto expected = text("at most the Sampler's max_top_k of ", request.max_top_k);
      arrays::PerRowChecker(operation, rows, gpu)
          .integers("top_k", request.top_k, expected.c_str(),
                    [&](int64_t k) { return request.admits_top_k(k); });
    }
  }
}

bool needs_noise(const Request& request) {
  int64_t plans = 1;
  for (const PerRow* values :
       {&request.temperature, &request.top_k, &request.top_p, &request.min_p}) {
    if (values->gpu() != kHost || values->size() == 0) {
      return true;
    }
    plans = std::max(plans, values->size());
  }
  while (plans > 0 && request.filters(plans - 1).greedy()) {
    --plans;
  }
  return plans > 0;
}

bool may_pass_list(const Request& request, int limit) {
  return request.max_top_k > limit && arrays::may_have(request.top_k, [&](float k) {
           return k > static_cast<float>(limit) && k < static_cast<float>(request.vocab);
         });
}

}  // namespace lotcast::sampling
