// The first round: summaries, and the check that all ranks were asked the same thing.
#include "backend/cpu/rounds.h"
#include "backend/cpu/row.h"
#include "sampling/shards/digest.h"
#include "sampling/shards/steps.h"

namespace lotcast {

void refuse(Group& group, const Dims& logits) noexcept {
  try {
    sampling::check_shape("refuse", "logits", arrays::appended(arrays::leading(logits), 1),
                          logits.count == 3);
    parallel::Exchange exchange;
    exchange.open(&group, 1, sampling::summary_bytes(arrays::leading(logits).product()));
    exchange.outgoing<sampling::ShardHeader>(0)->refused = 1;
    exchange.run();
  } catch (...) {
    // The error that led here is the one to report.
  }
}

namespace sampling {

void Rounds::send_summaries() {
  state_.summaries.open(group_, batch_.local_shards(), sampling::summary_bytes(tasks_));
  for (int shard = 0; shard < batch_.local_shards(); ++shard) {
    sampling::ShardHeader& header = *state_.summaries.outgoing<sampling::ShardHeader>(shard) =
        job_.header(shard);
    header.entropy = request_.seeds.entropy_bits();
  }
  for_each_node(batch_.columns(), false, [&](const cpu::Worker& worker, const Node& at) {
    for (int shard = 0; shard < batch_.local_shards(); ++shard) {
      summarise(worker, at, shard);
    }
  });
  job_.join();
  state_.summaries.run();
  state_.messages = {group_ != nullptr ? group_->size() : batch_.local_shards(),
                     state_.summaries.incoming<std::byte>(0), tasks_};
}

void Rounds::summarise(const cpu::Worker& worker, const Node& at, int local_shard) {
  sampling::Summary& summary = sampling::summary_after(
      state_.summaries.outgoing<sampling::ShardHeader>(local_shard), request_.index(at));
  summary.request = group_ != nullptr ? sampling::row_digest<parallel::Solo>(request_, at) : 0;
  const cpu::Slice slice = batch_.slice(at.row, at.node, local_shard);
  if (slice.begin < slice.end && !request_.purpose.whole_rows) {
    cpu::EditedRow row(worker, slice, request_.edits(at));
    sampling::summarise_shard<parallel::Solo>(row, slice, request_.task(at), request_.purpose.draws,
                                              summary);
  }
}

void Rounds::check_agreement() {
  const char* operation = job_.operation();
  const sampling::Messages& messages = state_.messages;
  for (int rank = 0; rank < messages.shards; ++rank) {
    if (messages.header(rank).refused != 0) {
      fail(operation, "rank ", rank, " was given a bad argument; its own error names it");
    }
  }
  for (int rank = 1; rank < messages.shards; ++rank) {
    if (messages.header(rank).request != messages.header(0).request) {
      fail(operation, "ranks 0 and ", rank, " disagree on the call, the logits' type, ",
           "whether there is a seed, or an option of the whole batch");
    }
    for (int64_t task = 0; task < tasks_; ++task) {
      if (messages.summary(rank, task).request != messages.summary(0, task).request) {
        fail(operation, "ranks 0 and ", rank, " disagree on the seed, position, ",
             "parameters or ids of row ", task / batch_.nodes());
      }
    }
  }
  job_.set_total_columns(checked_columns(operation, messages));
  request_.seeds.entropy = messages.header(0).entropy;
}

int64_t checked_columns(const char* operation, const sampling::Messages& messages) {
  const int64_t total = messages.total_columns();
  for (int rank = 0; rank < messages.shards; ++rank) {
    const sampling::ShardHeader& shard = messages.header(rank);
    if (const int other = messages.meets(rank); other >= 0) {
      fail(operation, "the slices of ranks ", other, " and ", rank, " overlap at id ",
           std::max(shard.begin, messages.header(other).begin), "; check vocab_offset");
    }
    if (messages.passes(rank, total)) {
      fail(operation, "the ranks' slices leave a gap: they hold ", total, " ids, but rank ", rank,
           "'s ends at ", shard.begin + shard.columns, "; check vocab_offset");
    }
  }
  return total;
}

}  // namespace sampling
}  // namespace lotcast
