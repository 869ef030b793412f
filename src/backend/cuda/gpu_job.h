// Runs a job on device arrays. The host reads none of their values, so it picks a sharded call's
// rounds from what the options allow, and each row's message has a fixed size.
#pragma once

#include "backend/cuda/queue.h"
#include "backend/cuda/scratch.h"
#include "sampling/job.h"

namespace lotcast::sampling {

// Gives a kernel its scratch, and launches it on so many rows.
template <class Kernel>
void launch_rows(cuda::Queue& queue, Kernel kernel, int64_t rows, bool may_cluster) {
  const size_t bytes = cuda::Scratch(kernel.needs, nullptr).bytes;
  const cuda::Launch launch =
      cuda::launch_rows(queue.properties(), rows, kernel.needs.width, bytes, may_cluster);
  kernel.space = queue.space(launch, bytes);
  queue.launch(kernel, launch);
}

class GpuJob {
 public:
  // For a job with rows. Sharded logits are exchanged here. The results have room for
  // `top_width` top tokens.
  GpuJob(Job& job, int64_t top_width);

  const cuda::RowWork& work() const { return work_; }
  // Whether the rows exist only as their shards' messages.
  bool is_merged() const { return merged_; }

  template <class Kernel>
  void launch(const Kernel& kernel) {
    launch_rows(queue_, kernel, job_.batch.rows(), !merged_);
  }

 private:
  struct Open {
    bool long_k;     // Some row may have a top-k too long for a summary,
    bool open_p;     // or a top-p that needs the second round,
    bool needs_cut;  // or filters that need its logits in one place.
  };

  Open find_filters() const;
  void send_summaries();
  void merge(int64_t widest);
  void send_answers();
  void gather_rows(int64_t widest);
  int64_t learn_widest_slice();
  // Every shard's message. With no group, those are the local ones.
  const std::byte* exchange(const std::byte* mine, size_t bytes);
  cuda::RowWork on_piece(const cuda::Rows& piece) const;

  Job& job_;
  Group* group_;
  cuda::Queue queue_;
  cuda::RowWork work_;
  bool merged_ = false;
};

}  // namespace lotcast::sampling
