// One sampling call's work on a stream. The host does not read the summaries, so a sharded call
// runs every round that its options could need, and every row's message has the same size.
#pragma once

#include "backend/cuda/backend.h"
#include "backend/cuda/sampling_kernels.h"
#include "backend/cuda/scratch.h"

namespace lotcast::cuda {

class RowLauncher {
 public:
  RowLauncher(Gpu& gpu, const Call& call)
      : call_(call), queue_(call.name(), gpu, call.location().stream), work_{call.request} {}

  // Copies the options to the GPU, and runs the rounds of a sharded call. The results have room for
  // `top_width` top tokens.
  void prepare(int64_t top_width, Memory& memory);

  // Whether the rows exist only as their shards' messages.
  bool is_merged() const { return call_.is_sharded() && !work_.request.gathers_rows; }

  // Launches the kernel that writes the results.
  template <class Kernel, class Writer>
  void finish(const Writer& out) {
    launch(Kernel{{work_, out}}, call_.batch.rows(), !is_merged());
  }

 private:
  // Chooses the launch's size, gives the kernel its scratch, and launches it.
  template <class Kernel>
  void launch(Kernel kernel, int64_t rows, bool may_cluster) {
    const size_t bytes = Scratch(kernel.needs, nullptr).bytes;
    Launch launch = launch_clusters(
        queue_.gpu(), rows, may_cluster ? kernel.needs.width / kLeastLogitsPerCta : 1, bytes);
    kernel.numbers = list_numbers(kernel.request, kernel.top_width);
    kernel.space = queue_.space(launch, bytes);
    // If the workspace has no room for all the rows at once, they take several launches.
    for (const int64_t each = launch.ctas / launch.cluster; kernel.first_job < rows;
         kernel.first_job += each) {
      launch.ctas = static_cast<int>(std::min(each, rows - kernel.first_job) * launch.cluster);
      queue_.launch(kernel, launch);
    }
  }

  // These are in rounds.cpp.
  void run_rounds(Memory& memory);
  // `next_bytes` is the size of the next round's message. ShardHeader says why it is sent.
  void exchange_summaries(size_t next_bytes);
  // `columns` is the width of a whole row, or 0 if the host does not know it.
  void merge(int64_t columns, int64_t widest);
  void exchange_answers();
  // Joins the shards into whole rows, on which the last kernel runs as in an unsharded call.
  void exchange_logits(int64_t widest);
  // Waits for the headers. Returns the width of a whole row, and that of its widest shard.
  std::pair<int64_t, int64_t> read_widths();
  // Calls use(shard, work) for each local piece, where `work` covers only that piece's logits.
  template <class Use>
  void for_each_piece(const Use& use) const;

  const Call& call_;
  Queue queue_;
  RowWork work_;
};

}  // namespace lotcast::cuda
