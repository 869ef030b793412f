// verify: speculative decoding, for chains and trees.
#include "sampling/draft_tree.h"
#include "sampling/job.h"
#include "sampling/rejection.h"

namespace lotcast {
namespace {

std::optional<sampling::Batch> checked_probs(const sampling::Job& job, const View& probs) {
  if (!probs.present) {
    return std::nullopt;
  }
  const Dims shape = {job.batch.rows(), job.batch.nodes() - 1, job.batch.columns()};
  if (probs.shape != shape) {
    check::fail("verify", "draft_probs must have shape ", shape, ", but has ", probs.shape);
  }
  if (shape[1] == 0) {
    return std::nullopt;
  }
  sampling::Batch batch("verify", "draft_probs", probs, true);
  batch.limit(job.call, job.batch.vocab());
  return batch;
}

}  // namespace

void Sampler::verify(const View& logits, const Drafts& drafts, const SampleOptions& options,
                     const DrawView& out) {
  sampling::Job job("verify", *context_, logits, options, true);
  const sampling::DraftTree tree(drafts, job.batch.rows(), job.batch.nodes());
  tree.check_ids(job.batch.vocab());
  const std::optional<sampling::Batch> probs = checked_probs(job, drafts.probs);
  const sampling::Seeds seeds = job.seeds();
  const sampling::DrawWriter writer("verify", {logits.shape, options.logprobs, true}, out,
                                    options.bad_token);
  cpu::ScratchNeeds needs = job.request.scratch_needs(job.batch.vocab(), probs.has_value());
  needs.drafts = tree.size();
  needs.residual = probs.has_value();

  job.call.for_each_row(job.batch.rows(), needs, [&](const cpu::Worker& worker, int64_t index) {
    int32_t* path = worker.scratch.path;
    tree.walk(index, writer, path, [&](sampling::Place place, int32_t node) {
      cpu::EditedRow row(worker, job.batch.slice(index, node),
                         job.request.edits(index, node, {path, false, place.step}));
      const sampling::RowTask task = task_for(job.request, seeds, index, place.step);
      const int32_t draft = probs && node < tree.size() ? tree.token(index, node) : -1;
      return draft < 0 ? sample_row(row, task, writer, place)
                       : accept_or_redraw(worker, row, task, draft, probs->slice(index, node),
                                          writer, place);
    });
  });
}

}  // namespace lotcast
