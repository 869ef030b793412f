// verify: speculative decoding, for chains and trees.
#include "backend/cpu/cpu_job.h"
#include "backend/cpu/probability_row.h"
#include "backend/cuda/gpu_job.h"
#include "sampling/speculation/rejection.h"

namespace lotcast {
namespace {

// A rank knows their width only after it has heard from the others.
std::optional<sampling::Batch> checked_probs(const sampling::Job& job, const View& probs) {
  if (!probs.present) {
    return std::nullopt;
  }
  const Dims shape = {job.batch.rows(), job.batch.nodes() - 1, job.batch.total_columns()};
  if (probs.shape != shape) {
    fail("verify", "draft_probs must have shape ", shape, ", but has ", probs.shape);
  }
  if (shape[1] == 0) {
    return std::nullopt;
  }
  sampling::Batch batch("verify", "draft_probs", probs, true);
  batch.limit(job.call, job.batch.vocab(), batch.columns());
  return batch;
}

void verify_on_cpu(sampling::Job& job, const View& draft_probs,
                   const sampling::DrawWriter& writer) {
  sampling::CpuJob cpu(job);
  const std::optional<sampling::Batch> probs = checked_probs(job, draft_probs);
  const sampling::DraftTree& tree = job.request.tree;
  cpu.for_each_row([&](const cpu::Worker& worker, int64_t index) {
    int32_t* path = worker.scratch.path;
    tree.walk<parallel::Solo>(index, writer, path, [&](sampling::SoloCell cell, int32_t node) {
      const sampling::Node at = {index, node, {path, false, cell.step}};
      const int32_t draft = probs && node < tree.size() ? tree.token(index, node) : -1;
      if (draft < 0) {
        return cpu.with_row(worker, at, [&](auto& row, const sampling::RowTask& task) {
          return sample_row(row, task, writer, cell);
        });
      }
      cpu::EditedRow row = cpu.whole_row(worker, at);
      return accept_or_redraw(cpu::Probabilities{worker}, row, job.request.task(at), draft,
                              probs->slice(index, node), writer, cell);
    });
  });
}

}  // namespace

void Sampler::verify(const Logits& logits, const Drafts& drafts, const SampleOptions& options,
                     const DrawView& out) {
  sampling::Job job("verify", *context_, logits, options, true);
  job.request.tree = {drafts, job.batch.rows(), job.batch.nodes(), job.gpu()};
  const sampling::DrawWriter writer("verify", {logits.shape, options.logprobs, true}, out,
                                    options.bad_token, job.gpu());
  const arrays::Outputs outputs = sampling::outputs_of("verify", out);
  if (drafts.probs.present) {
    arrays::require_sound("verify", "draft_probs", drafts.probs);
    outputs.require_apart("draft_probs", drafts.probs);
    arrays::require_at("verify", "draft_probs", drafts.probs.location.gpu, job.gpu());
  }
  job.start({.draws = true, .whole_rows = drafts.probs.present}, outputs);
  if (job.gpu() == kHost) {
    verify_on_cpu(job, drafts.probs, writer);
  } else if (job.tasks() > 0) {
    sampling::GpuJob gpu(job, writer.top_width());
    if (const std::optional<sampling::Batch> probs = checked_probs(job, drafts.probs)) {
      gpu.launch(cuda::VerifyByRejection{{gpu.work(), writer}, probs->whole()});
    } else {
      gpu.is_merged() ? gpu.launch(cuda::DrawMerged{gpu.work(), writer})
                      : gpu.launch(cuda::Verify{gpu.work(), writer});
    }
  }
}

}  // namespace lotcast
