// Sampler's public calls. Each names its operation, and hands its arguments to `invoke`.
#include "api/refusal.h"
#include "api/sampling.h"

namespace lotcast {
namespace {

void require_within(const char* name, std::optional<int64_t> value, int64_t most) {
  if (value && (*value < 1 || *value > most)) {
    fail("Sampler", name, " must be in [1, ", most, "], but is ", *value);
  }
}

void check_config(const SamplerConfig& config) {
  require_within("vocab_size", config.vocab_size, kMaxVocabSize);
  require_within("valid_vocab_size", config.valid_vocab_size, config.vocab_size);
  require_within("max_batch_size", config.max_batch_size, kMaxBatchSize);
  require_within("max_top_k", config.max_top_k, kMaxVocabSize);
}

// Where a call writes: the caller's arrays, or vectors that are sized for it here.
template <class Out>
const Out& view_for(const sampling::Call& /*call*/, const Out& out) {
  return out;  // NOLINT(bugprone-return-const-ref-from-parameter): `out` outlives the call
}

DrawView view_for(const sampling::Call& call, Draw& draw) {
  return draw.resize(call.draw_shape());
}

template <class T>
ValuesView view_for(const sampling::Call& call, Values<T>& result) {
  result.values.resize(call.values_shape.product());
  result.status.resize(call.batch.rows());
  return {{result.values.data(), call.values_shape},
          {result.status.data(), arrays::leading(call.batch.shape())}};
}

// Checks a call and runs it. Returns `out`.
template <class Out>
Out&& invoke(api::SamplerState& sampler, sampling::Operation operation, const Logits& logits,
             sampling::Arguments arguments, Out&& out) {
  thread_local std::vector<sampling::Rows> room;  // Backs the Call, and keeps its capacity.
  const auto check_and_run = [&](Group* group) {
    arguments.group = group;
    const sampling::Call call = check_call(operation, logits, arguments, sampler.config, room);
    api::run(sampler, call, view_for(call, out));
  };
  api::call_or_refuse(arguments.group, check_and_run, [&](Group& group) {
    refuse(group, shape_by_node(logits.shape, arguments), logits.location);
  });
  return std::forward<Out>(out);
}

// The structured binding stops compiling if ProbsOptions gains a field, so none can be forgotten.
sampling::Arguments arguments_of(const ProbsOptions& given) {
  const auto& [seed, position, stream, nextn, valid_vocab_size, bad_token, entropy, device,
               seeded] = given;
  return {{.seed = seed,
           .position = position,
           .stream = stream,
           .valid_vocab_size = valid_vocab_size,
           .bad_token = bad_token,
           .entropy = entropy,
           .device = device,
           .seeded = seeded},
          {},
          {},
          {},
          {},
          {},
          nextn};
}

sampling::Arguments arguments_of(const SampleOptions& options, const Drafts& drafts) {
  return {options, {}, drafts.tokens, drafts.parents, drafts.probs, drafts.node_offsets};
}

// For score. Whether it writes a Draw follows from `logprobs`, which here must match the overload.
sampling::Arguments arguments_of(SampleOptions options, const View& tokens,
                                 const PerRow& logprobs) {
  options.logprobs = logprobs;
  return {options, tokens};
}

PerRow ranked_logprobs(const SampleOptions& options) {
  const PerRow& given = options.logprobs;
  const bool off = given.size() == PerRow::kScalar && given.gpu() == kHost &&
                   (!given.present() ||
                    (arrays::is_integer(given.dtype()) && arrays::integer_at(given, 0, -1) == -1));
  return off ? PerRow(0) : given;
}

}  // namespace

Draw Sampler::sample(const Logits& logits, const SampleOptions& options) {
  return invoke(*state_, sampling::kSample, logits, {options}, Draw());
}

void Sampler::sample(const Logits& logits, const SampleOptions& options, const DrawView& out) {
  invoke(*state_, sampling::kSample, logits, {options}, out);
}

Draw Sampler::sample_from_probs(const View& probs, const ProbsOptions& options) {
  return invoke(*state_, sampling::kSampleFromProbs, probs, arguments_of(options), Draw());
}

void Sampler::sample_from_probs(const View& probs, const ProbsOptions& options,
                                const DrawView& out) {
  invoke(*state_, sampling::kSampleFromProbs, probs, arguments_of(options), out);
}

Draw Sampler::verify(const Logits& logits, const Drafts& drafts, const SampleOptions& options) {
  return invoke(*state_, sampling::kVerify, logits, arguments_of(options, drafts), Draw());
}

void Sampler::verify(const Logits& logits, const Drafts& drafts, const SampleOptions& options,
                     const DrawView& out) {
  invoke(*state_, sampling::kVerify, logits, arguments_of(options, drafts), out);
}

Values<float> Sampler::score(const Logits& logits, const View& tokens,
                             const SampleOptions& options) {
  return invoke(*state_, sampling::kScore, logits, arguments_of(options, tokens, {}),
                Values<float>());
}

void Sampler::score(const Logits& logits, const View& tokens, const SampleOptions& options,
                    const ValuesView& out) {
  invoke(*state_, sampling::kScore, logits, arguments_of(options, tokens, {}), out);
}

Draw Sampler::score_ranked(const Logits& logits, const View& tokens, const SampleOptions& options) {
  return invoke(*state_, sampling::kScore, logits,
                arguments_of(options, tokens, ranked_logprobs(options)), Draw());
}

void Sampler::score_ranked(const Logits& logits, const View& tokens, const SampleOptions& options,
                           const DrawView& out) {
  invoke(*state_, sampling::kScore, logits, arguments_of(options, tokens, ranked_logprobs(options)),
         out);
}

Values<float> Sampler::probabilities(const Logits& logits, const SampleOptions& options) {
  return invoke(*state_, sampling::kProbabilities, logits, {options}, Values<float>());
}

void Sampler::probabilities(const Logits& logits, const SampleOptions& options,
                            const ValuesView& out) {
  invoke(*state_, sampling::kProbabilities, logits, {options}, out);
}

Values<int32_t> Sampler::kept(const Logits& logits, const SampleOptions& options) {
  return invoke(*state_, sampling::kKept, logits, {options}, Values<int32_t>());
}

void Sampler::kept(const Logits& logits, const SampleOptions& options, const ValuesView& out) {
  invoke(*state_, sampling::kKept, logits, {options}, out);
}

Sampler::Sampler() : state_(std::make_unique<api::SamplerState>()) {}

Sampler::Sampler(const SamplerConfig& config) : Sampler() {
  check_config(config);
  state_->config = config;
  // The caller's Device may be moved or destroyed, so the Sampler keeps its shared state instead.
  state_->config.device = nullptr;
  state_->device = config.device != nullptr ? config.device->state() : nullptr;
}

Sampler::Sampler(Sampler&&) noexcept = default;
Sampler& Sampler::operator=(Sampler&&) noexcept = default;
Sampler::~Sampler() = default;

Sampler& Sampler::for_this_thread() {
  thread_local Sampler sampler;
  return sampler;
}

Logits& Sampler::spare_logits() {
  thread_local Logits logits;
  return logits;
}

void Sampler::release() {
  const std::lock_guard turn(state_->turn());
  state_->memory = {};
}

size_t Sampler::held_bytes() const {
  const std::lock_guard turn(state_->turn());
  return state_->memory.held_bytes();
}

size_t Sampler::buffer_bytes(const SamplerConfig& config) {
  check_config(config);
  return (config.device != nullptr ? *config.device : default_device())
      .state()
      ->host->buffer_bytes(config);
}

}  // namespace lotcast
