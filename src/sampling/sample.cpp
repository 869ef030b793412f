// sample, sample_from_probs and score.
#include "cpu/probability_row.h"
#include "sampling/job.h"

namespace lotcast {

void Sampler::sample(const View& logits, const SampleOptions& options, const DrawView& out) {
  sampling::Job job("sample", *context_, logits, options, false);
  const sampling::Seeds seeds = job.seeds();
  const sampling::DrawWriter writer("sample", {logits.shape, options.logprobs, false}, out,
                                    options.bad_token);
  job.for_each_row(false, [&](const cpu::Worker& worker, int64_t index) {
    cpu::EditedRow row(worker, job.batch.slice(index), job.request.edits(index));
    sample_row(row, task_for(job.request, seeds, index, 0), writer, {index});
  });
}

void Sampler::sample_from_probs(const View& probs, const ProbsOptions& options,
                                const DrawView& out) {
  constexpr const char* kOperation = "sample_from_probs";
  sampling::Call call(kOperation, *context_, options.device);
  sampling::Batch batch(kOperation, "probs", probs, false);
  batch.limit(call, options.valid_vocab_size);
  const sampling::Seeds seeds(kOperation, options, batch.rows(), true);
  const sampling::DrawWriter writer(kOperation, {probs.shape, {}, false}, out, options.bad_token);
  call.for_each_row(
      batch.rows(), {.width = batch.vocab()}, [&](const cpu::Worker& worker, int64_t index) {
        const cpu::ProbabilityRow row(worker, batch.slice(index));
        const double uniform = rules::cdf_uniform(seeds.noise(index), options.nextn);
        writer.write({index}, row.status(), row.status() == Status::ok ? row.draw(uniform) : -1);
      });
}

void Sampler::score(const View& logits, const View& tokens, const SampleOptions& options,
                    const ValuesView& out) {
  sampling::Job job("score", *context_, logits, options, false);
  const sampling::ScoreWriter writer("score", check::leading(logits.shape), tokens, out);
  check::require_ids("score", "tokens", writer.tokens(), job.batch.vocab());
  const LogprobsMode mode = options.logprobs_mode;
  job.for_each_row(mode == LogprobsMode::processed, [&](const cpu::Worker& worker, int64_t index) {
    cpu::EditedRow row(worker, job.batch.slice(index),
                       mode == LogprobsMode::raw ? cpu::Edits{} : job.request.edits(index));
    writer.score_row(row, {job.request.plan(index), {}, mode, 0}, index);
  });
}

}  // namespace lotcast
