// A sampler's configuration and memory.
#include "sampling/session.h"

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

}  // namespace

Sampler::Sampler() : context_(std::make_unique<sampling::Context>()) {}

Sampler::Sampler(const SamplerConfig& config) : Sampler() {
  check_config(config);
  context_->config = config;
  context_->config.device = nullptr;  // The state outlives the handle, and says when it is closed.
  context_->device = config.device != nullptr ? config.device->state() : nullptr;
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
  const std::lock_guard turn(context_->turn());
  context_->workspace = {};
  context_->shards = {};
}

size_t Sampler::held_bytes() const {
  const std::lock_guard turn(context_->turn());
  return context_->workspace.held_bytes() + context_->shards.held_bytes();
}

size_t Sampler::buffer_bytes(const SamplerConfig& config) {
  check_config(config);
  const int64_t width = config.vocab_size;
  constexpr int64_t kDrafts = 4096;
  const cpu::Scratch largest({width, width, width, kDrafts, 0, true, true, true, true}, nullptr);
  const Device& device = config.device != nullptr ? *config.device : default_device();
  const int64_t threads = std::min<int64_t>(device.state()->threads(), config.max_batch_size);
  return largest.bytes * static_cast<size_t>(threads) + parallel::Workspace::kAlignment;
}

}  // namespace lotcast
