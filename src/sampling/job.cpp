#include "sampling/job.h"

#include <cstring>

#include "rules/digest.h"

namespace lotcast::sampling {

Job::Refusal::~Refusal() {
  if (group != nullptr) {
    refuse(*group, shape);
  }
}

Job::Job(const char* operation, Context& context, const Logits& logits,
         const SampleOptions& options, bool has_nodes)
    : refusal_(logits.location.on_gpu() ? nullptr : options.group, logits.shape),
      options(options),
      call(operation, context, options.device),
      batch(operation, logits, options, has_nodes),
      request(read_request(operation, options, batch.rows(), batch.nodes(), gpu())),
      top_n(largest_top_n(operation, options.logprobs, batch.rows(), gpu())),
      shards(context.shards) {
  request.max_top_k = call.config().max_top_k.value_or(kMaxVocabSize);
  if (options.group == nullptr) {
    limit(batch.columns());
  } else {
    batch.hide_padding(call, options.valid_vocab_size);
  }
}

void Job::limit(int64_t total) {
  if (options.allowed.present && options.allowed.shape.back() == total && total > 8) {
    check::fail(operation(), "allowed must pack 32 tokens into a word, but has an entry for each");
  }
  batch.limit(call, options.valid_vocab_size, total);
  request.vocab = batch.vocab();
}

void Job::start(const steps::Purpose& purpose) {
  request.purpose = purpose;
  if (!purpose.draws) {
    request.logprobs = {};
    top_n = -1;
  }
  // A rank learns the number of tokens from the others, and checks ids again then.
  check_ids(operation(), request);
  if (options.group == nullptr) {
    check_top_k(operation(), request, batch.rows(), gpu());
  }
}

void Job::set_total_columns(int64_t total) {
  limit(total);
  check_ids(operation(), request);
  check_top_k(operation(), request, batch.rows(), gpu());
}

steps::PartHeader Job::header(int local_part) const {
  const SamplerConfig& config = call.config();
  rules::Digest digest;
  digest
      .add_each(static_cast<int64_t>(std::strlen(operation())),
                [&](int64_t i) { return operation()[i]; })
      .add(batch.rows(), batch.nodes(), batch.dtype(), options.logprobs_mode, options.bad_token)
      .add(options.filter_order, options.seed.present(), request.purpose.whole_rows)
      .add(options.valid_vocab_size.value_or(config.valid_vocab_size.value_or(0)))
      .add(config.vocab_size, config.max_top_k.value_or(0), config.max_batch_size);
  return {digest.value(), 0, batch.first_id(local_part), batch.width(local_part), 0, 0};
}

steps::ScratchNeeds Job::scratch_needs(int64_t width) const {
  const steps::Purpose& purpose = request.purpose;
  const bool processed = top_n >= 0 && request.mode == LogprobsMode::processed;
  return {
      .width = width,
      .patches = request.bias_ids.columns + (request.penalised ? request.history.columns + 1 : 0),
      .ranked = top_n,
      .drafts = batch.nodes() - 1,
      .masks = request.allowed.present,
      .cuts = purpose.whole_sets || purpose.whole_rows || processed ||
              may_pass_list(request, cpu::kListLimit),
      .residual = purpose.whole_rows};
}

}  // namespace lotcast::sampling
