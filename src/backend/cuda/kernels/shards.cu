// The kernels that a shard runs on its own slices in a sharded call. Each CTA has one task.
#include "backend/cuda/kernels/edited_row.h"
#include "backend/cuda/kernels/merger.h"
#include "sampling/shards/digest.h"
#include "sampling/shards/steps.h"

namespace lotcast::cuda {

// The CTA's node, before its path is known.
LOTCAST_DEVICE sampling::Node find_node(const RowWork& work) {
  const int64_t nodes = work.request.nodes;
  lay_out_scratch(work);
  return node_at(work, work.logits.first_row + job_of(work) / nodes, job_of(work) % nodes, 0);
}

LOTCAST_DEVICE void run(const Summarise& work) {
  const sampling::Request& request = work.request;
  if (Grid::index() == 0) {
    *work.message = work.header;
    work.message->entropy = arrays::bits_at(request.entropy, 0);
  }
  sampling::Node at = find_node(work);
  sampling::Summary& summary = sampling::summary_after(work.message, request.index(at));
  parallel::phase<Cta>(sizeof summary / 8,
                       [&](size_t i) { reinterpret_cast<uint64_t*>(&summary)[i] = 0; });
  if (!RowNumbers(work, at.row).admitted() ||
      !admits_lists(request, at.row, request.vocab, work.unchecked)) {
    parallel::share_out<Cta>(1, [&](int) { summary.status = Status::bad_parameter; });
    return;
  }
  at.path.size = request.tree().path_to(at.row, at.node, path_to_write());
  sync_cta();
  if (at.path.size >= 0 && request.group != nullptr) {
    const uint64_t digest = sampling::row_digest<Cta>(request, at);
    parallel::share_out<Cta>(1, [&](int) { summary.digest = digest; });
  }
  if (at.path.size >= 0 && work.logits.begin < work.logits.end && !request.gathers_rows) {
    const sampling::Slice slice = work.logits.slice(at);
    EditedRow row(work, at);
    sampling::summarise_shard<Cta>(row, slice, row.task(), request.draws(), summary);
  }
}
LOTCAST_KERNEL(Summarise)

LOTCAST_DEVICE void run(const Answer& work) {
  const sampling::Request& request = work.request;
  sampling::Node at = find_node(work);
  const sampling::Merged& merged = work.merged[request.index(at)];
  uint64_t* out = work.message + merged.offset;
  const size_t room = work.messages.answer_words / work.messages.tasks;
  parallel::phase<Cta>(room, [&](size_t i) { out[i] = 0; });
  if (merged.words > 0 && work.logits.begin < work.logits.end) {
    const sampling::Slice slice = work.logits.slice(at);
    at.path.size = request.tree().path_to(at.row, at.node, path_to_write());
    sync_cta();
    EditedRow row(work, at);
    sampling::answer_shard<Cta>(
        row, slice, sampling::MergedRow(Merger(), work.messages, merged, request, at), out);
  }
}
LOTCAST_KERNEL(Answer)

LOTCAST_DEVICE void run(const CopySlices& work) {
  const int32_t begin = work.header != nullptr ? work.header->begin : work.from.begin;
  const int32_t given = work.from.end - work.from.begin;
  const int32_t width = numerics::smaller(
      work.header != nullptr ? numerics::smaller(work.header->columns, given) : given,
      work.vocab - begin);
  // Logits of every type are copied as 16-bit halves.
  const int64_t halves = size_of(work.from.dtype) / 2;
  const int64_t nodes = work.nodes.most;
  Cluster::for_each_job(work.from.count * nodes, [&](int64_t job) {
    const int64_t task = work.from.first_row * nodes + job;
    const sampling::Node at = {task / nodes, task % nodes, {}, work.nodes.first(task / nodes)};
    if (at.node > 0 && at.node >= work.nodes.count(at.row)) {
      return;
    }
    const auto* from = static_cast<const uint16_t*>(work.from.slice(at).data);
    const int64_t first = (task * work.to_stride + begin - work.to_begin) * halves;
    parallel::share_out<Cta>(width * halves, [&](int64_t i) {
      reinterpret_cast<uint16_t*>(work.to)[first + i] = from[i];
    });
  });
}
LOTCAST_KERNEL(CopySlices)

}  // namespace lotcast::cuda
