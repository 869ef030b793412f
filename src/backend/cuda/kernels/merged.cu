// What every rank does with all the shards' messages in a sharded call.
#include "backend/cuda/kernels/edited_row.h"
#include "backend/cuda/kernels/merger.h"
#include "sampling/shards/steps.h"

namespace lotcast::cuda {

// Checks that the shards tile the row, agree on the call and have valid options. A kernel cannot
// throw as the CPU back end does, so a failure becomes the status of every node of the row.
LOTCAST_DEVICE Status judge_request(const Merge& work, int64_t row) {
  const sampling::Messages& messages = work.messages;
  const int64_t total = messages.total_columns();
  const int64_t nodes = work.request.nodes;
  bool differs = total < work.least_columns || total > work.most_columns;
  bool refused = !work.request.mask_fits(total) || !work.request.tables_fit(total);
  parallel::share_out<Cta>(messages.shards, [&](int shard) {
    differs = differs || messages.header(shard).digest != messages.header(0).digest ||
              messages.header(shard).columns > work.widest || messages.passes(shard, total) ||
              messages.meets(shard) >= 0;
    for (int64_t task = row * nodes; task < (row + 1) * nodes; ++task) {
      differs = differs || messages.summary(shard, task).digest != messages.summary(0, task).digest;
      refused = refused || messages.summary(shard, task).status == Status::bad_parameter;
    }
  });
  if (Cta::any(differs)) {
    return Status::ranks_disagree;
  }
  const bool fewer_ids = total < work.request.vocab;
  return Cta::any(refused) ||
                 (fewer_ids &&
                  !admits_lists(work.request, row, static_cast<int32_t>(total), ~uint64_t{0}))
             ? Status::bad_parameter
             : Status::ok;
}

LOTCAST_DEVICE void run(const Merge& work) {
  const sampling::Request& request = work.request;
  lay_out_scratch(work);
  const int64_t task = job_of(work);
  sampling::Node at = {task / request.nodes, task % request.nodes};
  sampling::Merged merged = {.status = judge_request(work, at.row)};
  if (merged.status == Status::ok) {
    // A node that drafts cannot reach has empty summaries, and so merges to nothing.
    at.path.size = request.tree().path_to(at.row, at.node, nullptr);
    merged = sampling::merge_shards(Merger(), work.messages, request, at, work.candidates[task]);
  }
  if (merged.status == Status::ok && merged.whole && !request.gathers_rows) {
    merged.status = Status::front_overflow;
  }
  merged.offset = work.messages.answer_words / work.messages.tasks * task;
  parallel::phase<Cta>(1, [&](int) { work.merged[task] = merged; });
}
LOTCAST_KERNEL(Merge)

LOTCAST_DEVICE sampling::MergedRow<Merger> merged_row(const RowWork& work,
                                                      const sampling::Node& at) {
  return {Merger(), work.messages, work.merged[work.request.index(at)], work.request, at};
}

LOTCAST_DEVICE void run(const DrawMerged& work) {
  lay_out_scratch(work);
  const int64_t index = job_of(work);
  const auto draw = [&](sampling::Cell<Cta> cell, int32_t node) {
    auto row = merged_row(work, node_at(work, index, node, cell.step));
    return sampling::sample_row(row, row.task(), work.out, cell);
  };
  if (work.request.operation == sampling::kVerify) {
    work.request.tree().walk<Cta>(index, work.out, nullptr, draw);
  } else {
    draw({index}, 0);
  }
}
LOTCAST_KERNEL(DrawMerged)

LOTCAST_DEVICE void run(const ScoreMerged& work) {
  const int64_t index = job_of(work);
  auto row = merged_row(work, {index});
  sampling::score_row(row, row.task(), work.request.scored(index), work.out,
                      sampling::Cell<Cta>{index});
}
LOTCAST_KERNEL(ScoreMerged)

}  // namespace lotcast::cuda
