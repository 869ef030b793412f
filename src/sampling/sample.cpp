// sample, sample_from_probs and score.
#include "cpu/probability_row.h"
#include "sampling/job.h"

namespace lotcast {

void Sampler::sample(const Logits& logits, const SampleOptions& options, const DrawView& out) {
  sampling::Job job("sample", *context_, logits, options, false);
  const sampling::DrawWriter writer("sample", {logits.shape, options.logprobs, false}, out,
                                    options.bad_token);
  job.start({.draws = true});
  job.for_each_row([&](const cpu::Worker& worker, int64_t index) {
    job.with_row(worker, {index}, [&](auto& row, const sampling::RowTask& task) {
      sample_row(row, task, writer, {index});
    });
  });
}

void Sampler::sample_from_probs(const View& probs, const ProbsOptions& options,
                                const DrawView& out) {
  constexpr const char* kOperation = "sample_from_probs";
  sampling::Call call(kOperation, *context_, options.device);
  sampling::Batch batch(kOperation, "probs", probs, false);
  batch.limit(call, options.valid_vocab_size, batch.columns());
  check::Seeds seeds(kOperation, options, batch.rows());
  seeds.draw_entropy(options.entropy);
  const sampling::DrawWriter writer(kOperation, {probs.shape, {}, false}, out, options.bad_token);
  call.for_each_row(
      batch.rows(), {.width = batch.vocab()}, [&](const cpu::Worker& worker, int64_t index) {
        const cpu::ProbabilityRow row(worker, batch.slice(index));
        const double uniform = rules::cdf_uniform(seeds.noise(index), options.nextn);
        writer.write({index}, row.status(), row.status() == Status::ok ? row.draw(uniform) : -1);
      });
}

void Sampler::score(const Logits& logits, const View& tokens, const SampleOptions& options,
                    const ValuesView& out) {
  sampling::Job job("score", *context_, logits, options, false);
  const sampling::ScoreWriter writer("score", check::leading(logits.shape), tokens, out);
  job.start(
      {.scored = &writer.tokens(), .whole_sets = options.logprobs_mode == LogprobsMode::processed});
  job.for_each_row([&](const cpu::Worker& worker, int64_t index) {
    job.with_row(worker, {index}, [&](auto& row, const sampling::RowTask& task) {
      writer.score_row(row, task, index);
    });
  });
}

}  // namespace lotcast
