#include "sampling/job.h"

#include <cstring>

#include "arrays/digest.h"
#include "sampling/mask.h"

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
      batch(operation, logits, options, has_nodes, context.shards.pieces),
      request(read_request(operation, options, batch.rows(), batch.nodes(), has_nodes, gpu())),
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
  batch.limit(call, options.valid_vocab_size, total);
  request.vocab = batch.vocab();
  check_mask_fits(operation(), request, total);
}

void Job::start(const Purpose& purpose, const arrays::Outputs& outputs) {
  request.purpose = purpose;
  // A kept set is written after the last read of its row, so it may replace the logits or the mask.
  const bool in_place = purpose.whole_sets && !purpose.scores;
  const auto apart = [&](const char* name, const auto& input) {
    if constexpr (std::is_same_v<decltype(input), const View&>) {
      if (in_place && &input != &request.allowed_ids) {
        return outputs.require_apart_or_same(name, input);
      }
    }
    outputs.require_apart(name, input);
  };
  const auto inputs_apart = [&](const auto& require) {
    batch.each_view([&](const View& piece) { require("logits", piece); });
    request.each_array(require);
    request.seeds.each_array(require);
  };
  inputs_apart(apart);
  call.require_buffer_apart(outputs, inputs_apart);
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

ShardHeader Job::header(int local_shard) const {
  const SamplerConfig& config = call.config();
  arrays::Digest digest;
  digest
      .add_each(static_cast<int64_t>(std::strlen(operation())),
                [&](int64_t i) { return operation()[i]; })
      .add(batch.rows(), batch.nodes(), batch.dtype(), request.mode, options.bad_token)
      .add(options.filter_order, options.seed.present(), request.purpose.whole_rows)
      .add(options.valid_vocab_size.value_or(config.valid_vocab_size.value_or(0)))
      .add(config.vocab_size, config.max_top_k.value_or(0), config.max_batch_size);
  return {digest.value(), 0, batch.first_id(local_shard), batch.width(local_shard), 0, 0};
}

ScratchNeeds Job::scratch_needs(int64_t width) const {
  const Purpose& purpose = request.purpose;
  const bool processed = top_n >= 0 && request.mode == LogprobsMode::processed;
  return {
      .width = width,
      .patches = request.bias_ids.columns + (request.penalised ? request.history.columns + 1 : 0),
      .ranked = top_n,
      .drafts = batch.nodes() - 1,
      .masks = request.allowed.present || request.allowed_ids.present,
      .cuts = purpose.whole_sets || purpose.whole_rows || processed ||
              may_pass_list(request, cpu::kListLimit),
      .residual = purpose.whole_rows,
      .joins = joins_shards()};
}

}  // namespace lotcast::sampling
