// Fills, exchanges and reads the messages of each round of a sharded call.
#include "backend/cpu/rounds.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/merger.h"
#include "backend/cpu/row.h"
#include "sampling/shards/digest.h"
#include "sampling/shards/steps.h"

namespace lotcast::cpu {
namespace {

using sampling::Merged;
using sampling::Node;
using sampling::ShardHeader;

// Calls body(worker, node) for each node that drafts can reach.
template <class Body>
void for_each_node(const RowLoop& loop, bool reads_logits, const Body& body) {
  const sampling::Request& request = loop.call.request;
  const int64_t width = reads_logits ? loop.call.batch.shape().back() : request.vocab;
  loop.run(loop.call.tasks(), width, !reads_logits, [&](const Worker& worker, int64_t task) {
    Node at = request.node_at(task / request.nodes, task % request.nodes, {worker.scratch.path});
    at.path.size = request.tree().path_to(at.row, at.node, worker.scratch.path);
    if (at.path.size >= 0) {
      body(worker, at);
    }
  });
}

// Round 2: each shard answers the questions that the merged summaries left open.
void exchange_answers(const RowLoop& loop, const sampling::Rounds& rounds) {
  const Call& call = loop.call;
  const sampling::Request& request = call.request;
  Memory& memory = loop.memory;
  size_t words = 0;
  for (Merged& merged : memory.merged) {
    assert(merged.words <= rounds.answer_words);
    merged.offset = std::exchange(words, words + merged.words);
  }
  // The answers' size depends on the logits. Reserving the most keeps later calls from allocating.
  memory.answers.open(request.group, call.batch.shards, words * sizeof(uint64_t),
                      call.tasks() * rounds.answer_words * sizeof(uint64_t));
  if (words == 0) {
    return;
  }
  for_each_node(loop, true, [&](const Worker& worker, const Node& at) {
    const Merged& merged = memory.merged[request.index(at)];
    for (int shard = 0; shard < call.batch.shards && merged.words > 0; ++shard) {
      if (const Slice slice = call.slice(at, shard); slice.begin < slice.end) {
        EditedRow edited(worker, slice, request.edits(at));
        const sampling::MergedRow row(Merger{worker}, memory.messages, merged, request, at);
        sampling::answer_shard<parallel::Solo>(
            edited, slice, row, memory.answers.outgoing<uint64_t>(shard) + merged.offset);
      }
    }
  });
  memory.answers.run();
  memory.messages.answers = memory.answers.incoming<uint64_t>(0);
  memory.messages.answer_words = words;
}

// Round 3: gathers the rows that need all of their logits. Returns whether there were any.
bool exchange_logits(const RowLoop& loop, const sampling::Rounds& rounds) {
  const Call& call = loop.call;
  Memory& memory = loop.memory;
  const int32_t vocab = call.request.vocab;
  const auto size = static_cast<size_t>(size_of(call.batch.logits->dtype));
  size_t rows = 0;
  size_t most = 0;  // Rows to reserve for. It counts bad rows, which a later call may gather.
  for (Merged& merged : memory.merged) {
    merged.offset = merged.whole ? rows++ * vocab * size : merged.offset;
    most += merged.whole || (rounds.gathers && merged.status != Status::ok) ? 1 : 0;
  }
  const auto bytes_of = [&](const ShardHeader& shard) {
    return std::clamp(vocab - shard.begin, 0, shard.columns) * size;
  };
  size_t widest = 0;
  for (int shard = 0; shard < memory.messages.shards; ++shard) {
    widest = std::max(widest, bytes_of(memory.messages.header(shard)));
  }
  memory.slices.open(call.request.group, call.batch.shards, rows * widest, most * widest);
  memory.whole_rows.reserve(most * vocab * size);
  if (rows == 0) {
    return false;
  }
  // Calls copy(task, shard, where its slice lies in the shard's message) for each gathered row.
  const auto for_each_slice = [&](int shards, const auto& copy) {
    for (int64_t task = 0, row = 0; task < call.tasks();
         row += memory.merged[task++].whole ? 1 : 0) {
      for (int shard = 0; shard < shards && memory.merged[task].whole; ++shard) {
        copy(task, shard, row * widest);
      }
    }
  };
  for_each_slice(call.batch.shards, [&](int64_t task, int shard, size_t offset) {
    const Slice slice = call.slice(
        call.request.node_at(task / call.request.nodes, task % call.request.nodes), shard);
    std::copy_n(static_cast<const std::byte*>(slice.data), (slice.end - slice.begin) * size,
                memory.slices.outgoing<std::byte>(shard) + offset);
  });
  memory.slices.run();
  memory.whole_rows.resize(rows * vocab * size);
  for_each_slice(memory.messages.shards, [&](int64_t task, int shard, size_t offset) {
    const ShardHeader& from = memory.messages.header(shard);
    std::copy_n(
        memory.slices.incoming<std::byte>(shard) + offset, bytes_of(from),
        memory.whole_rows.data() + memory.merged[task].offset + std::min(from.begin, vocab) * size);
  });
  return true;
}

}  // namespace

Call exchange_summaries(const RowLoop& loop) {
  const Call& call = loop.call;
  const sampling::Request& request = call.request;
  parallel::Exchange& exchange = loop.memory.summaries;
  exchange.open(request.group, call.batch.shards, sampling::summary_bytes(call.tasks()));
  for (int shard = 0; shard < call.batch.shards; ++shard) {
    *exchange.outgoing<ShardHeader>(shard) = header_of(call, shard);
    exchange.outgoing<ShardHeader>(shard)->entropy = arrays::bits_at(request.entropy, 0);
  }
  for_each_node(loop, true, [&](const Worker& worker, const Node& at) {
    for (int shard = 0; shard < call.batch.shards; ++shard) {
      sampling::Summary& summary =
          summary_after(exchange.outgoing<ShardHeader>(shard), request.index(at));
      summary.digest = request.group != nullptr ? row_digest<parallel::Solo>(request, at) : 0;
      if (const Slice slice = call.slice(at, shard);
          slice.begin < slice.end && !request.gathers_rows) {
        EditedRow row(worker, slice, request.edits(at));
        summarise_shard<parallel::Solo>(row, slice, request.task(at), request.draws(), summary);
      }
    }
  });
  exchange.run();
  const sampling::Messages& messages =
      loop.memory.messages = {request.group != nullptr ? request.group->size() : call.batch.shards,
                              exchange.incoming<std::byte>(0), call.tasks()};
  if (request.group == nullptr) {
    return call;
  }
  const int64_t columns = agreed_columns(call.name(), messages);
  for (int rank = 1; rank < messages.shards; ++rank) {
    for (int64_t task = 0; task < call.tasks(); ++task) {
      if (messages.summary(rank, task).digest != messages.summary(0, task).digest) {
        fail(call.name(), "ranks 0 and ", rank, " disagree on the seed, position, ",
             "parameters or ids of row ", task / request.nodes);
      }
    }
  }
  Call agreed = with_columns(call, columns);
  agreed.request.entropy = messages.header(0).entropy;
  return agreed;
}

bool settle_rows(const RowLoop& loop) {
  Memory& memory = loop.memory;
  memory.merged.assign(loop.call.tasks(), {});
  memory.candidates.resize(loop.call.tasks());
  for_each_node(loop, false, [&](const Worker& worker, const Node& at) {
    const int64_t task = loop.call.request.index(at);
    memory.merged[task] = merge_shards(Merger{worker}, memory.messages, loop.call.request, at,
                                       memory.candidates[task]);
  });
  const sampling::Rounds rounds = plan_rounds(loop.call, loop.call.top_n);
  exchange_answers(loop, rounds);
  return exchange_logits(loop, rounds);
}

}  // namespace lotcast::cpu
