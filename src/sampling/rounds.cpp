// Merging the summaries, and the later rounds.
#include "sampling/rounds.h"

#include <algorithm>
#include <utility>

namespace lotcast::sampling {

void Rounds::run() {
  send_summaries();
  if (group_ != nullptr) {
    check_agreement();
  }
  state_.merged.assign(tasks_, {.status = Status::nothing_to_draw});
  for_each_node(batch_.vocab(), true,
                [&](const cpu::Worker& worker, const Node& at) { merge(worker, at); });
  send_answers();
  send_whole_rows();
}

void Rounds::merge(const cpu::Worker& worker, const Node& at) {
  const int64_t index = job_.index(at);
  const RowTask task = job_.task(at);
  Merged& merged = state_.merged[index];
  bool nan = false;
  merged.whole = job_.purpose_.whole_rows;
  for (int part = 0; part < std::ssize(state_.parts); ++part) {
    const select::Summary& summary = state_.summary(part, index);
    nan = nan || summary.status == Status::nan;
    merged.whole = merged.whole || summary.overflowed != 0;
    merged.best = std::max(merged.best, summary.keys[0]);
    merged.raw_best = std::max(merged.raw_best, summary.raw_best);
    if (select::lists(task.plan, MergedRow::kListLimit)) {
      merged.list_size = select::merge_into(merged.list, merged.list_size,
                                            {summary.keys, summary.size}, task.plan.top_k);
    }
  }
  merged.status = nan ? Status::nan : merged.best == 0 ? Status::nothing_to_draw : Status::ok;
  const bool draws = job_.purpose_.draws;
  if (merged.status != Status::ok || (!draws && !task.needs_kept_set())) {
    return;
  }
  merged.whole = merged.whole || select::total_needs_cut(task.plan, MergedRow::kListLimit);
  if (merged.whole) {
    return;
  }
  MergedRow row(worker, state_, index, task, nullptr);
  merged.sieve = select::make_sieve(row, task.plan);
  merged.whole = task.needs_kept_set() && merged.sieve.open();
  if (draws && !merged.whole) {
    find_candidates(worker, at, merged.sieve);
  }
}

void Rounds::find_candidates(const cpu::Worker& worker, const Node& at,
                             const select::Sieve& sieve) {
  const int64_t index = job_.index(at);
  const RowTask task = job_.task(at);
  Merged& merged = state_.merged[index];
  const rules::Scale scale = task.plan.draw_scale(rules::logit_of(merged.best));
  if (sieve.floor == merged.best || sieve.list.size != 0) {
    merged.front[merged.front_size++] =
        sieve.list.size != 0 ? worker.kernels.race_list(scale, task.noise, sieve.list)
                             : merged.best;
    return;
  }
  // Without a seed, each part chose its front with entropy of its own. Those variates are as
  // independent as any, so ranks need not agree on a seed before the first round.
  const auto enter = [&](rules::Key key) {
    rules::Noise noise = task.noise;
    if (!job_.seeds_.seeded()) {
      noise.seed = state_.parts[state_.owner(rules::id_of(key))].entropy;
    }
    return rules::enter(key, scale, noise);
  };
  rules::Key keys[2 * select::kSummaryLimit];
  int size = 0;
  for (int part = 0; part < std::ssize(state_.parts) && size <= select::kSummaryLimit; ++part) {
    const select::Summary& summary = state_.summary(part, index);
    size = select::merge_into(keys, size, {summary.keys, summary.size}, std::size(keys));
    size = select::keep_front(keys, size, sieve.floor, enter);
  }
  merged.whole = size > select::kSummaryLimit;
  // With no test open, only the front's last token can win.
  merged.front_size = merged.whole ? 0 : sieve.open() ? size : 1;
  std::copy_n(keys + size - merged.front_size, merged.front_size, merged.front);
}

void Rounds::send_answers() {
  for_each_node(batch_.vocab(), true, [&](const cpu::Worker& worker, const Node& at) {
    job_.with_merged_row(worker, at, [&](const MergedRow& row) {
      row.for_each_question([&](const Question& question) {
        state_.merged[job_.index(at)].words += question.words();
        return false;
      });
    });
  });
  size_t words = 0;
  for (Merged& merged : state_.merged) {
    merged.place = std::exchange(words, words + merged.words);
  }
  state_.answers.open(group_, batch_.local_parts(), words * sizeof(uint64_t));
  if (words == 0) {
    return;
  }
  for_each_node(batch_.columns(), false, [&](const cpu::Worker& worker, const Node& at) {
    for (int part = 0; part < batch_.local_parts(); ++part) {
      answer(worker, at, part);
    }
  });
  state_.answers.run();
}

void Rounds::answer(const cpu::Worker& worker, const Node& at, int local_part) {
  const Merged& merged = state_.merged[job_.index(at)];
  const cpu::Slice slice = batch_.slice(at.row, at.node, local_part);
  if (merged.words == 0 || slice.begin >= slice.end) {
    return;
  }
  cpu::EditedRow edited(worker, slice, job_.edits(at));
  uint64_t* out = state_.answers.outgoing<uint64_t>(local_part) + merged.place;
  // Masses are asked for down the front, so each needs only the tokens since the one before.
  Question last = {Question::mass, false, rules::kNoToken};
  rules::Mass mass = 0;
  const auto answer_one = [&](const Question& question) {
    cpu::Row& row = question.raw ? edited.reported(LogprobsMode::raw) : edited;
    if (question.kind == Question::mass) {
      const bool continues = question.floor != rules::kEveryToken && question.floor <= last.floor &&
                             question.same({Question::mass, last.raw, question.floor, last.scale});
      *out = mass = continues ? mass + row.tally(&question.scale, question.floor, last.floor).mass
                              : row.mass(question.scale, question.floor);
      last = question;
    } else if (question.kind == Question::count) {
      *out = row.count(question.floor);
    } else if (question.kind == Question::ranked) {
      const select::List top = row.ranked(static_cast<int>(question.floor));
      std::copy_n(top.keys, top.size, out);
    } else if (const auto id = static_cast<int32_t>(question.floor);
               id >= slice.begin && id < slice.end) {
      *out = rules::bit_cast<uint32_t>(row.logit(id));
    }
    out += question.words();
    return false;
  };
  job_.with_merged_row(worker, at,
                       [&](const MergedRow& row) { row.for_each_question(answer_one); });
}

void Rounds::send_whole_rows() {
  const auto size = static_cast<size_t>(size_of(batch_.dtype()));
  size_t rows = 0;
  for (Merged& merged : state_.merged) {
    merged.place = merged.whole ? rows++ * batch_.vocab() * size : merged.place;
  }
  job_.settled_cheaply_ = rows == 0;
  if (rows == 0) {
    return;
  }
  const auto existing = [&](const PartHeader& part) {
    return std::clamp(batch_.vocab() - part.begin, 0, part.columns) * size;
  };
  size_t widest = 0;
  for (const PartHeader& part : state_.parts) {
    widest = std::max(widest, existing(part));
  }
  // Calls copy(task, where its slice lies in a message).
  const auto for_each_whole = [&](const auto& copy) {
    for (int64_t task = 0, row = 0; task < tasks_; ++task) {
      if (state_.merged[task].whole) {
        copy(task, row++ * widest);
      }
    }
  };
  state_.slices.open(group_, batch_.local_parts(), rows * widest);
  for_each_whole([&](int64_t task, size_t place) {
    for (int part = 0; part < batch_.local_parts(); ++part) {
      const cpu::Slice slice = batch_.slice(task / batch_.nodes(), task % batch_.nodes(), part);
      std::copy_n(static_cast<const std::byte*>(slice.data), (slice.end - slice.begin) * size,
                  state_.slices.outgoing<std::byte>(part) + place);
    }
  });
  state_.slices.run();
  state_.whole_rows.resize(rows * batch_.vocab() * size);
  for_each_whole([&](int64_t task, size_t place) {
    for (int part = 0; part < std::ssize(state_.parts); ++part) {
      const PartHeader& from = state_.parts[part];
      std::copy_n(state_.slices.incoming<std::byte>(part) + place, existing(from),
                  state_.whole_rows.data() + state_.merged[task].place +
                      std::min(from.begin, batch_.vocab()) * size);
    }
  });
}

}  // namespace lotcast::sampling
