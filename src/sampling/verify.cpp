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
  const Dims shape = {job.batch().rows(), job.batch().nodes() - 1, job.batch().total_columns()};
  if (probs.shape != shape) {
    check::fail("verify", "draft_probs must have shape ", shape, ", but has ", probs.shape);
  }
  if (shape[1] == 0) {
    return std::nullopt;
  }
  sampling::Batch batch("verify", "draft_probs", probs, true);
  batch.limit(job.call(), job.batch().vocab(), batch.columns());
  return batch;
}

}  // namespace

void Sampler::verify(const Logits& logits, const Drafts& drafts, const SampleOptions& options,
                     const DrawView& out) {
  sampling::Job job("verify", *context_, logits, options, true);
  const sampling::DraftTree tree(drafts, job.batch().rows(), job.batch().nodes());
  const sampling::DrawWriter writer("verify", {logits.shape, options.logprobs, true}, out,
                                    options.bad_token);
  job.start({.draws = true, .tree = &tree, .whole_rows = drafts.probs.present});
  const std::optional<sampling::Batch> probs = checked_probs(job, drafts.probs);
  job.for_each_row([&](const cpu::Worker& worker, int64_t index) {
    int32_t* path = worker.scratch.path;
    tree.walk(index, writer, path, [&](sampling::Place place, int32_t node) {
      const sampling::Node at = {index, node, {path, false, place.step}};
      const int32_t draft = probs && node < tree.size() ? tree.token(index, node) : -1;
      if (draft < 0) {
        return job.with_row(worker, at, [&](auto& row, const sampling::RowTask& task) {
          return sample_row(row, task, writer, place);
        });
      }
      cpu::EditedRow row = job.whole_row(worker, at);
      return accept_or_redraw(worker, row, job.task(at), draft, probs->slice(index, node), writer,
                              place);
    });
  });
}

}  // namespace lotcast
