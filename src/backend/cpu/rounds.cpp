// Merging the summaries, and the later rounds.
#include "backend/cpu/rounds.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/merger.h"
#include "backend/cpu/row.h"
#include "sampling/shards/steps.h"

namespace lotcast::sampling {

bool Rounds::run() {
  send_summaries();
  if (group_ != nullptr) {
    check_agreement();
  }
  state_.merged.assign(tasks_, {});
  state_.candidates.resize(tasks_);
  for_each_node(batch_.vocab(), true, [&](const cpu::Worker& worker, const Node& at) {
    const int64_t index = request_.index(at);
    state_.merged[index] = sampling::merge_shards(cpu::Merger{worker}, state_.messages, request_,
                                                  at, state_.candidates[index]);
  });
  send_answers();
  return send_whole_rows();
}

void Rounds::send_answers() {
  size_t words = 0;
  for (Merged& merged : state_.merged) {
    merged.offset = std::exchange(words, words + merged.words);
  }
  // How many words there are depends on the logits, so there is room for the most that these
  // options could need.
  const bool open_p = arrays::may_have(request_.top_p, [](float p) { return p < 1; });
  const bool open_k = may_pass_list(request_, sampling::kSummaryLimit);
  state_.answers.reserve(
      group_, batch_.local_shards(),
      tasks_ * sampling::most_words(open_p, open_k, request_.purpose.scores ? 0 : job_.top_n,
                                    request_.scored.columns));
  state_.answers.open(group_, batch_.local_shards(), words * sizeof(uint64_t));
  if (words == 0) {
    return;
  }
  for_each_node(batch_.columns(), false, [&](const cpu::Worker& worker, const Node& at) {
    for (int shard = 0; shard < batch_.local_shards(); ++shard) {
      answer(worker, at, shard);
    }
  });
  state_.answers.run();
  state_.messages.answers = state_.answers.incoming<uint64_t>(0);
  state_.messages.answer_words = words;
}

void Rounds::answer(const cpu::Worker& worker, const Node& at, int local_shard) {
  const Merged& merged = state_.merged[request_.index(at)];
  const cpu::Slice slice = batch_.slice(at.row, at.node, local_shard);
  if (merged.words > 0 && slice.begin < slice.end) {
    cpu::EditedRow edited(worker, slice, request_.edits(at));
    const sampling::MergedRow row(cpu::Merger{worker}, state_.messages, merged, request_, at,
                                  request_.purpose.scores);
    sampling::answer_shard<parallel::Solo>(
        edited, slice, row, state_.answers.outgoing<uint64_t>(local_shard) + merged.offset);
  }
}

bool Rounds::send_whole_rows() {
  const auto size = static_cast<size_t>(size_of(batch_.dtype()));
  size_t rows = 0;
  for (Merged& merged : state_.merged) {
    merged.offset = merged.whole ? rows++ * batch_.vocab() * size : merged.offset;
  }
  const auto existing = [&](const ShardHeader& shard) {
    return std::clamp(batch_.vocab() - shard.begin, 0, shard.columns) * size;
  };
  size_t widest = 0;
  for (int shard = 0; shard < state_.messages.shards; ++shard) {
    widest = std::max(widest, existing(state_.messages.header(shard)));
  }
  // A bad row is not gathered, but may be at the next step, which must find the room there.
  const auto is_bad = [](const Merged& merged) {
    return !merged.whole && merged.status != Status::ok;
  };
  const bool gathers =
      job_.scratch_needs(0).cuts || may_pass_list(request_, sampling::kSummaryLimit);
  const size_t most = rows + (gathers ? std::ranges::count_if(state_.merged, is_bad) : 0);
  state_.slices.reserve(group_, batch_.local_shards(), (most * widest + 7) / 8);
  state_.whole_rows.reserve(most * batch_.vocab() * size);
  if (rows == 0) {
    return false;
  }
  // Calls copy(task, where its slice lies in a message).
  const auto for_each_whole = [&](const auto& copy) {
    for (int64_t task = 0, row = 0; task < tasks_; ++task) {
      if (state_.merged[task].whole) {
        copy(task, row++ * widest);
      }
    }
  };
  state_.slices.open(group_, batch_.local_shards(), rows * widest);
  for_each_whole([&](int64_t task, size_t offset) {
    for (int shard = 0; shard < batch_.local_shards(); ++shard) {
      const cpu::Slice slice = batch_.slice(task / batch_.nodes(), task % batch_.nodes(), shard);
      std::copy_n(static_cast<const std::byte*>(slice.data), (slice.end - slice.begin) * size,
                  state_.slices.outgoing<std::byte>(shard) + offset);
    }
  });
  state_.slices.run();
  state_.whole_rows.resize(rows * batch_.vocab() * size);
  for_each_whole([&](int64_t task, size_t offset) {
    for (int shard = 0; shard < state_.messages.shards; ++shard) {
      const ShardHeader& from = state_.messages.header(shard);
      std::copy_n(state_.slices.incoming<std::byte>(shard) + offset, existing(from),
                  state_.whole_rows.data() + state_.merged[task].offset +
                      std::min(from.begin, batch_.vocab()) * size);
    }
  });
  return true;
}

}  // namespace lotcast::sampling
