// A row of probabilities, summed by chunks and ready to be drawn from.
#pragma once

#include <atomic>

#include "backend/cpu/row.h"
#include "parallel/threads.h"
#include "sampling/distribution.h"

namespace lotcast::cpu {

class ProbabilityRow {
 public:
  // Valid until the next one is made with the same scratch. The slice begins at 0.
  ProbabilityRow(const Worker& worker, const Slice& slice)
      : slice_(slice), sums_(worker.scratch.chunk_sums) {
    const int64_t chunks = sampling::chunks_of(slice.end);
    std::atomic<bool> negative = false;
    parallel::parallel_for(worker.threads, worker.threads, [&](int /*thread*/, int64_t part) {
      const auto begin = static_cast<int>(chunks * part / worker.threads);
      const auto end = static_cast<int>(chunks * (part + 1) / worker.threads);
      if (!worker.kernels.sum_chunks(slice, begin, end, sums_)) {
        negative = true;
      }
    });
    total_ = sampling::total_of(sums_, slice.end);
    status_ = sampling::status_of_total(total_, negative);
  }

  Status status() const { return status_; }
  double total() const { return total_; }

  int32_t draw(double uniform) const {
    const double target = uniform * total_;
    return sampling::find_token(sampling::find_chunk(sums_, target), slice_.end, target,
                                [slice = slice_](int id) { return slice.at(id); });
  }

 private:
  Slice slice_;
  double* sums_;
  double total_ = 0;
  Status status_ = Status::ok;
};

// The rows of probabilities that sampling/speculation/rejection.h draws from.
struct Probabilities {
  const Worker& worker;

  ProbabilityRow of(const Slice& slice) const { return {worker, slice}; }

  // The row to redraw from once `draft` is rejected: max(target - drafted * factor, 0).
  ProbabilityRow residual(const Row& row, const sampling::Distribution& target,
                          const Slice& drafted, double factor, int32_t draft) const {
    float* rest = worker.scratch.residual;
    row.write_probabilities(target.scale, target.floor, target.share(), rest);
    worker.kernels.subtract(drafted, factor, rest);
    rest[draft] = 0;
    return of({rest, DType::float32, 0, row.end()});
  }
};

}  // namespace lotcast::cpu
