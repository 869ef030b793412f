// A row of probabilities, summed by chunks and ready to be drawn from.
#pragma once

#include <atomic>

#include "cpu/scratch.h"
#include "device/threads.h"
#include "lotcast/options.h"

namespace lotcast::cpu {

class ProbabilityRow {
 public:
  // Valid until the next one is made with the same scratch. The slice begins at 0.
  ProbabilityRow(const Worker& worker, const Slice& slice)
      : slice_(slice), sums_(worker.scratch.chunk_sums) {
    const int64_t chunks = select::chunks_of(slice.end);
    std::atomic<bool> negative = false;
    device::parallel_for(worker.threads, worker.threads, [&](int /*thread*/, int64_t part) {
      const auto begin = static_cast<int>(chunks * part / worker.threads);
      const auto end = static_cast<int>(chunks * (part + 1) / worker.threads);
      if (!worker.kernels.sum_chunks(slice, begin, end, sums_)) {
        negative = true;
      }
    });
    total_ = select::total_of(sums_, slice.end);
    if (negative || !(total_ < rules::kInfinity)) {
      status_ = Status::bad_probability;
    } else if (total_ == 0) {
      status_ = Status::nothing_to_draw;
    }
  }

  Status status() const { return status_; }
  double total() const { return total_; }

  int32_t draw(double uniform) const {
    return select::invert_cdf(sums_, slice_.end, uniform * total_,
                              [slice = slice_](int id) { return slice.at(id); });
  }

 private:
  Slice slice_;
  double* sums_;
  double total_ = 0;
  Status status_ = Status::ok;
};

}  // namespace lotcast::cpu
