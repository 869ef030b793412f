// Runs a job on host arrays.
#pragma once

#include "backend/cpu/merger.h"
#include "backend/cpu/rounds.h"
#include "backend/cpu/row.h"
#include "sampling/shards/merged_row.h"

namespace lotcast::sampling {

using SoloCell = Cell<parallel::Solo>;

class CpuJob {
 public:
  // Sharded logits are summarised and exchanged here.
  explicit CpuJob(Job& job)
      : job_(job),
        request_(job.request),
        shards_(job.shards),
        exchanges_(job.batch.sharded() && !job.joins_shards()) {
    if (request_.purpose.draws && needs_noise(request_)) {
      job.request.seeds.draw_entropy();
    }
    if (exchanges_) {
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
  cpu::EditedRow whole_row(const cpu::Worker& worker, const sampling::Node& at) const {
    return {worker, whole_slice(worker, at), request_.edits(at)};
  }

  // Returns use(row, task), with the row as a cpu::EditedRow or a MergedRow.
  template <class Use>
  auto with_row(const cpu::Worker& worker, const sampling::Node& at, const Use& use) const {
    if (exchanges_ && !shards_.merged[request_.index(at)].whole) {
      sampling::MergedRow row(cpu::Merger{worker}, shards_.messages,
                              shards_.merged[request_.index(at)], request_, at,
                              request_.purpose.scores);
      return use(row, row.task());
    }
    cpu::EditedRow row = whole_row(worker, at);
    return use(row, request_.task(at));
  }

 private:
  cpu::Slice whole_slice(const cpu::Worker& worker, const sampling::Node& at) const {
    const Batch& batch = job_.batch;
    if (!batch.sharded()) {
      return batch.slice(at.row, at.node);
    }
    if (exchanges_) {
      return {shards_.whole_rows.data() + shards_.merged[request_.index(at)].offset, batch.dtype(),
              0, batch.vocab()};
    }
    auto* joined = reinterpret_cast<std::byte*>(worker.scratch.joined);
    const int64_t size = size_of(batch.dtype());
    for (int shard = 0; shard < batch.local_shards(); ++shard) {
      if (const cpu::Slice slice = batch.slice(at.row, at.node, shard); slice.begin < slice.end) {
        std::copy_n(static_cast<const std::byte*>(slice.data), (slice.end - slice.begin) * size,
                    joined + slice.begin * size);
      }
    }
    return {joined, batch.dtype(), 0, batch.vocab()};
  }

  Job& job_;
  const sampling::Request& request_;
  const ShardState& shards_;
  bool exchanges_;
  bool reads_rows_ = true;
};

}  // namespace lotcast::sampling
