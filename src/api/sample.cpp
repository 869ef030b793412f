// sample, sample_from_probs and score.
#include "backend/cpu/cpu_job.h"
#include "backend/cpu/probability_row.h"
#include "backend/cuda/gpu_job.h"

namespace lotcast {

void Sampler::sample(const Logits& logits, const SampleOptions& options, const DrawView& out) {
  sampling::Job job("sample", *context_, logits, options, false);
  const sampling::DrawWriter writer("sample", {logits.shape, options.logprobs, false}, out,
                                    options.bad_token, job.gpu());
  job.start({.draws = true}, sampling::outputs_of("sample", out));
  if (job.gpu() == kHost) {
    sampling::CpuJob cpu(job);
    cpu.for_each_row([&](const cpu::Worker& worker, int64_t index) {
      cpu.with_row(worker, {index}, [&](auto& row, const sampling::RowTask& task) {
        sample_row(row, task, writer, sampling::SoloCell{index});
      });
    });
  } else if (job.tasks() > 0) {
    sampling::GpuJob gpu(job, writer.top_width());
    gpu.is_merged() ? gpu.launch(cuda::DrawMerged{gpu.work(), writer})
                    : gpu.launch(cuda::Sample{gpu.work(), writer});
  }
}

void Sampler::sample_from_probs(const View& probs, const ProbsOptions& options,
                                const DrawView& out) {
  constexpr const char* kOperation = "sample_from_probs";
  sampling::Call call(kOperation, *context_, options.device);
  sampling::Batch batch(kOperation, "probs", probs, false);
  batch.limit(call, options.valid_vocab_size, batch.columns());
  arrays::Seeds seeds(kOperation, options, batch.rows(), batch.gpu());
  const sampling::DrawWriter writer(kOperation, {probs.shape, {}, false}, out, options.bad_token,
                                    batch.gpu());
  const arrays::Outputs outputs = sampling::outputs_of(kOperation, out);
  const auto inputs = [&](const auto& require) {
    require("probs", probs);
    seeds.each_array(require);
  };
  inputs([&](const char* name, const auto& input) { outputs.require_apart(name, input); });
  call.require_buffer_apart(outputs, inputs);
  if (batch.gpu() == kHost) {
    seeds.draw_entropy();
    call.for_each_row(
        batch.rows(), {.width = batch.vocab()}, [&](const cpu::Worker& worker, int64_t index) {
          const cpu::ProbabilityRow row(worker, batch.slice(index));
          const double uniform = numerics::cdf_uniform(seeds.noise(index), options.nextn);
          writer.write(sampling::SoloCell{index}, row.status(),
                       row.status() == Status::ok ? row.draw(uniform) : -1);
        });
  } else if (batch.rows() > 0) {
    cuda::Queue queue(kOperation, call.gpu(batch.gpu()), probs.location.stream);
    queue.stage(seeds, true);
    const cuda::SampleFromProbs kernel = {
        seeds, batch.whole(), options.nextn, writer, {.width = batch.vocab(), .residual = true}};
    sampling::launch_rows(queue, kernel, batch.rows(), true);
  }
}

void Sampler::score(const Logits& logits, const View& tokens, const SampleOptions& options,
                    const ValuesView& out) {
  sampling::Job job("score", *context_, logits, options, false);
  const Dims batch = arrays::leading(logits.shape);
  job.request.scored = sampling::read_scored(batch, tokens, job.gpu());
  const sampling::ValuesWriter<float> writer("score", batch, tokens.shape, out, job.gpu());
  sampling::require_mode_for_options(options, job.request);
  job.start({.scores = true, .whole_sets = job.request.mode == LogprobsMode::processed},
            sampling::outputs_of("score", out));
  if (job.gpu() == kHost) {
    sampling::CpuJob cpu(job);
    cpu.for_each_row([&](const cpu::Worker& worker, int64_t index) {
      cpu.with_row(worker, {index}, [&](auto& row, const sampling::RowTask& task) {
        score_row(row, task, arrays::numbers(job.request.scored, index), writer,
                  sampling::SoloCell{index});
      });
    });
  } else if (job.tasks() > 0) {
    sampling::GpuJob gpu(job, -1);
    gpu.is_merged() ? gpu.launch(cuda::ScoreMerged{gpu.work(), writer})
                    : gpu.launch(cuda::Score{gpu.work(), writer});
  }
}

}  // namespace lotcast
