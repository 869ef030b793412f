// The sampling calls on host arrays: each makes its rows, and hands them to the deciding code.
#include "backend/cpu/merger.h"
#include "backend/cpu/probability_row.h"
#include "backend/cpu/rounds.h"
#include "sampling/shards/merged_row.h"
#include "sampling/speculation/rejection.h"

namespace lotcast::cpu {
namespace {

using Cell = sampling::Cell<parallel::Solo>;
using sampling::Node;
using sampling::RowTask;

// Makes one worker's rows, from the logits or from what the shards have exchanged.
struct RowMaker {
  const RowLoop& loop;
  const Worker& worker;
  bool exchanged;  // The rounds of a sharded call have run.
  const sampling::Request& request = loop.call.request;

  // For a row whose logits are all at hand.
  EditedRow whole(const Node& at) const { return {worker, whole_slice(at), request.edits(at)}; }

  // Returns use(row, task), with an EditedRow or a MergedRow.
  template <class Use>
  auto with_row(const Node& at, const Use& use) const {
    if (exchanged && !merged(at).whole) {
      sampling::MergedRow row(Merger{worker}, loop.memory.messages, merged(at), request, at);
      return use(row, row.task());
    }
    EditedRow row = whole(at);
    return use(row, request.task(at));
  }

  int32_t sample(const Node& at, const DrawWriter& out, Cell cell) const {
    return with_row(
        at, [&](auto& row, const RowTask& task) { return sample_row(row, task, out, cell); });
  }

  const sampling::Merged& merged(const Node& at) const {
    return loop.memory.merged[request.index(at)];
  }

  Slice whole_slice(const Node& at) const {
    const Call& call = loop.call;
    if (!call.is_sharded()) {
      return call.slice(at);
    }
    const DType dtype = call.batch.logits->dtype;
    if (exchanged) {
      return {loop.memory.whole_rows.data() + merged(at).offset, dtype, 0, request.vocab};
    }
    auto* joined = reinterpret_cast<std::byte*>(worker.scratch.joined);
    for (int shard = 0; shard < call.batch.shards; ++shard) {
      if (const Slice slice = call.slice(at, shard); slice.begin < slice.end) {
        std::copy_n(static_cast<const std::byte*>(slice.data),
                    (slice.end - slice.begin) * size_of(dtype),
                    joined + slice.begin * size_of(dtype));
      }
    }
    return {joined, dtype, 0, request.vocab};
  }
};

// Calls body(maker, index) for each row, after running the rounds if the call needs them.
template <class Body>
void for_each_row(const RowLoop& given, const Body& body) {
  const auto finish = [&](const RowLoop& loop, bool exchanged, bool reads_logits) {
    loop.run(loop.call.batch.rows(), loop.call.request.vocab, !reads_logits,
             [&](const Worker& worker, int64_t index) {
               body(RowMaker{loop, worker, exchanged}, index);
             });
  };
  if (!given.call.is_sharded() || given.joins_shards()) {
    return finish(given, false, true);
  }
  const Call agreed = exchange_summaries(given);
  const RowLoop loop = {given.backend, agreed, given.memory};
  finish(loop, true, settle_rows(loop));
}

void verify_row(const RowMaker& rows, int64_t index, const DrawWriter& out) {
  const sampling::Request& request = rows.request;
  int32_t* path = rows.worker.scratch.path;
  request.tree().walk<parallel::Solo>(index, out, path, [&](Cell cell, int32_t node) {
    const Node at = request.node_at(index, node, {path, false, cell.step});
    if (!request.draft_probs.present) {
      return rows.sample(at, out, cell);
    }
    EditedRow row = rows.whole(at);
    return reject_or_sample(Probabilities{rows.worker}, row, request.task(at), request, node, out,
                            cell);
  });
}

template <class T>
void write_kept_row(const RowMaker& rows, int64_t index, const ValuesWriter<T>& out) {
  EditedRow row = rows.whole({index});
  write_kept_set(row, rows.request.filters({index}), rows.request.vocab, out, Cell{index});
}

}  // namespace

void Backend::run(const Call& call, const DrawWriter& out, Memory& memory) {
  for_each_row({*this, call, memory}, [&](const RowMaker& rows, int64_t index) {
    if (call.request.operation == sampling::kSample || call.request.scores()) {
      rows.sample({index}, out, {index});
    } else if (call.request.operation == sampling::kVerify) {
      verify_row(rows, index, out);
    } else {
      const ProbabilityRow row(rows.worker, call.slice({index}));
      const numerics::Noise noise = arrays::noise_of(call.request, {index});
      sample_cdf(row, row.status(), numerics::cdf_uniform(noise, call.request.nextn), out,
                 Cell{index});
    }
  });
}

void Backend::run(const Call& call, const ValuesWriter<float>& out, Memory& memory) {
  for_each_row({*this, call, memory}, [&](const RowMaker& rows, int64_t index) {
    if (!call.request.scores()) {
      return write_kept_row(rows, index, out);
    }
    rows.with_row({index}, [&](auto& row, const RowTask& task) {
      score_row(row, task, call.request.scored(index), out, Cell{index});
    });
  });
}

void Backend::run(const Call& call, const ValuesWriter<int32_t>& out, Memory& memory) {
  for_each_row({*this, call, memory},
               [&](const RowMaker& rows, int64_t index) { write_kept_row(rows, index, out); });
}

size_t Backend::buffer_bytes(const SamplerConfig& config) const {
  const int64_t width = config.vocab_size;
  constexpr int64_t kDrafts = 4096;
  const Scratch largest({.width = width,
                         .patches = width,
                         .ranked = width,
                         .drafts = kDrafts,
                         .masks = true,
                         .cuts = true,
                         .residual = true,
                         .joins = true},
                        nullptr);
  const int64_t used = std::min<int64_t>(parallel::thread_count(threads), config.max_batch_size);
  return largest.bytes * static_cast<size_t>(used) + parallel::Workspace::kAlignment;
}

}  // namespace lotcast::cpu
