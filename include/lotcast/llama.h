// lotcast as a llama.cpp sampler. This optional header is the only one that needs llama.h.
#pragma once

#include <llama.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "lotcast/sampling.h"

namespace lotcast {
namespace llama_adapter {

struct State {
  SampleOptions options;
  int64_t first_position = 0;
  std::vector<int32_t> history{};
  std::vector<float> logits{};
  std::vector<float> probabilities{};
  Draw draw{};
};

inline State& state_of(const llama_sampler* sampler) {
  return *static_cast<State*>(sampler->ctx);
}

inline void apply(llama_sampler* sampler, llama_token_data_array* candidates) {
  State& state = state_of(sampler);
  const std::span<llama_token_data> given(candidates->data, candidates->size);
  // Earlier links of a chain may have dropped or reordered candidates, and noise goes by id.
  state.logits.assign(state.logits.size(), -std::numeric_limits<float>::infinity());
  for (const llama_token_data& candidate : given) {
    state.logits.at(static_cast<size_t>(candidate.id)) = candidate.logit;
  }
  SampleOptions options = state.options;
  options.position = state.first_position + static_cast<int64_t>(state.history.size());
  options.history = state.history;
  const View logits(state.logits);
  sample(logits, options, state.draw.resize({logits.shape, options.logprobs, false}));
  state.draw.check();
  // Set each candidate's `p`, as llama.cpp's own last link does. Its speculation and its reported
  // probabilities read them.
  probabilities(logits, options, {.values = state.probabilities});
  for (llama_token_data& candidate : given) {
    candidate.p = state.probabilities[candidate.id];
  }
  candidates->sorted = false;  // Bias and penalties may have changed the order.
  const int32_t token = state.draw.tokens[0];
  const auto is_drawn = [&](const llama_token_data& candidate) { return candidate.id == token; };
  const bool in_place = static_cast<size_t>(token) < given.size() && is_drawn(given[token]);
  candidates->selected =
      in_place ? token : std::find_if(given.begin(), given.end(), is_drawn) - given.begin();
}

inline llama_sampler* wrap(const State& state) {
  static llama_sampler_i interface = [] {
    llama_sampler_i functions{};
    functions.name = [](const llama_sampler*) { return "lotcast"; };
    functions.accept = [](llama_sampler* self, llama_token token) {
      state_of(self).history.push_back(token);
    };
    functions.apply = apply;
    functions.reset = [](llama_sampler* self) { state_of(self).history.clear(); };
    functions.clone = [](const llama_sampler* self) { return wrap(state_of(self)); };
    functions.free = [](llama_sampler* self) { delete &state_of(self); };
    return functions;
  }();
  return llama_sampler_init(&interface, new State(state));
}

}  // namespace llama_adapter

/// A sampler that selects a token and sets each candidate's `p`, to be used alone or as the last
/// link of a chain, and freed with llama_sampler_free. Each accepted token joins the history and
/// moves the position on by one from `first_position`, so leave those two options out. Arrays in
/// `options` must outlive the sampler. Set `filter_order` to FilterOrder::llama_cpp for the kept
/// set of llama.cpp's default chain.
inline llama_sampler* make_llama_sampler(int32_t vocab_size, const SampleOptions& options,
                                         int64_t first_position = 0) {
  if (vocab_size < 1 || options.position.present() || options.history.present) {
    throw std::invalid_argument(
        "make_llama_sampler: vocab_size must be positive, and position and history absent");
  }
  llama_adapter::State state = {options, first_position};
  state.logits.resize(static_cast<size_t>(vocab_size));
  state.probabilities.resize(state.logits.size());
  SampleOptions trial = options;  // So that a bad option throws here, and not inside llama.cpp.
  trial.position = first_position;
  trial.history = state.history;
  sample(state.logits, trial);
  return llama_adapter::wrap(state);
}

}  // namespace lotcast
