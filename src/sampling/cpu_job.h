// Runs a job on host arrays.
#pragma once

#include "cpu/merger.h"
#include "cpu/row.h"
#include "sampling/rounds.h"
#include "steps/merged_row.h"

namespace lotcast::sampling {

using Place = steps::Place<rules::Solo>;

class CpuJob {
 public:
  // Sharded logits are summarised and exchanged here.
  explicit CpuJob(Job& job) : job_(job), request_(job.request), shards_(job.shards) {
    if (request_.purpose.draws && needs_noise(request_)) {
      job.request.seeds.draw_entropy();
    }
    if (job.batch.sharded()) {
      reads_rows_ = Rounds(job).run();
    }
  }

  // Calls body(worker, row) for each row.
  template <class Body>
  void for_each_row(const Body& body) {
    job_.call.for_each_row(job_.batch.rows(), job_.scratch_needs(job_.batch.vocab()), body,
                           !reads_rows_);
  }

  // The row as a cpu::EditedRow, which it must be for a purpose of whole rows.
  cpu::EditedRow whole_row(const cpu::Worker& worker, const steps::Node& at) const {
    const Batch& batch = job_.batch;
    const cpu::Slice slice =
        batch.sharded()
            ? cpu::Slice{shards_.whole_rows.data() + shards_.merged[request_.index(at)].place,
                         batch.dtype(), 0, batch.vocab()}
            : batch.slice(at.row, at.node);
    return {worker, slice, request_.edits(at)};
  }

  // Returns use(row, task), with the row as a cpu::EditedRow or a MergedRow.
  template <class Use>
  auto with_row(const cpu::Worker& worker, const steps::Node& at, const Use& use) const {
    if (job_.batch.sharded() && !shards_.merged[request_.index(at)].whole) {
      steps::MergedRow row(cpu::Merger{worker}, shards_.messages,
                           shards_.merged[request_.index(at)], request_, at,
                           request_.purpose.scores);
      return use(row, row.task());
    }
    cpu::EditedRow row = whole_row(worker, at);
    return use(row, request_.task(at));
  }

 private:
  Job& job_;
  const steps::Request& request_;
  const ShardState& shards_;
  bool reads_rows_ = true;
};

}  // namespace lotcast::sampling
