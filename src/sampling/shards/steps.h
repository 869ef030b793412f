// What each round of a sharded call does with one row. rounds.h says which rounds there are.
#pragma once

#include "sampling/shards/merged_row.h"
#include "sampling/shards/rounds.h"

namespace lotcast::sampling {

// Round 1: writes one shard's summary of a row. `summary` must start as zeros.
template <class Team, LocalRow Row>
LOTCAST_HD void summarise_shard(Row& row, const Slice& slice, const RowTask& task, bool draws,
                                Summary& summary) {
  if (row.status() == Status::ok) {
    summarise<Team>(row, task.filters, draws, task.noise, summary);
  }
  const bool raw = task.top_n >= 0 && task.mode == LogprobsMode::raw;
  const numerics::Key raw_best = raw ? reported(row, task.mode).best() : 0;
  if (Team::index() == 0) {
    summary.status = row.status();
    summary.raw_best = raw_best;
    summary.given = slice.holds(task.given) ? row.logit(task.given) : 0;
  }
  Team::sync();
  parallel::share_out<Team>(raw ? summary.size : 0, [&](int i) {
    summary.raw[i] = slice.at(static_cast<int32_t>(numerics::id_of(summary.keys[i])));
  });
}

// The tokens that may still be drawn, or none if there are too many.
template <ListMerger Merger, class Lists>
LOTCAST_HD List find_candidates(const Merger& merger, const Messages& messages,
                                const Lists& list_of, const Merged& merged, const RowTask& task,
                                bool seeded, numerics::Key* into) {
  const Sieve& sieve = merged.sieve;
  const numerics::Scale scale = task.filters.draw_scale(numerics::logit_of(merged.best));
  if (sieve.floor == merged.best || sieve.list.size != 0) {
    // Every worker writes the same token, and so needs no barrier to read it.
    *into = sieve.list.size != 0 ? merger.race(scale, task.noise, sieve.list) : merged.best;
    return {into, 1};
  }
  // Without a seed, each shard chose its front with entropy of its own. Those variates are as
  // independent as any, so ranks need not agree on a seed before the first round.
  const auto enter = [&](numerics::Key key) {
    numerics::Noise noise = task.noise;
    if (!seeded) {
      noise.seed = messages.header(messages.owner(numerics::id_of(key))).entropy;
    }
    return numerics::enter(key, scale, noise);
  };
  // With no test open, only the front's last token can win.
  return merger.front(messages.shards, list_of, sieve.floor, enter, sieve.open(), into);
}

// Merges a row's summaries, between rounds 1 and 2. The caller then sets the result's `offset`.
template <ListMerger Merger>
LOTCAST_HD Merged merge_shards(const Merger& merger, const Messages& messages,
                               const Request& request, const Node& at, Candidates& room) {
  const int64_t index = request.index(at);
  Merged merged = {.whole = request.gathers_rows};
  bool nan = false;
  for (int shard = 0; shard < messages.shards; ++shard) {
    const Summary& summary = messages.summary(shard, index);
    nan = nan || summary.status == Status::nan;
    merged.whole = merged.whole || summary.overflowed != 0;
    merged.best = numerics::larger(merged.best, summary.keys[0]);
    merged.raw_best = numerics::larger(merged.raw_best, summary.raw_best);
  }
  merged.status = nan ? Status::nan : merged.best == 0 ? Status::nothing_to_draw : Status::ok;
  if (merged.status != Status::ok || merged.whole) {
    return merged;
  }
  const auto list_of = [&](int shard) {
    return List{messages.summary(shard, index).keys, messages.summary(shard, index).size};
  };
  MergedRow row(merger, messages, merged, request, at);
  const RowTask& task = row.task();
  const Pending pending = pending_for(task.filters, request.draws(), task.needs_kept_set());
  if (pending.gathers) {
    merged.whole = true;
    return merged;
  }
  if (request.draws() || task.needs_kept_set()) {
    if (lists(task.filters, kSummaryLimit)) {
      merged.list = merger.merge(messages.shards, list_of, task.filters.top_k, room.list);
    }
    merged.sieve = make_sieve(row, task.filters);
    assert(merged.sieve.open_p == pending.open_p && (merged.sieve.open_k != 0) == pending.open_k);
  }
  if (request.draws()) {
    merged.front = find_candidates(merger, messages, list_of, merged, task,
                                   arrays::has_seed(request, {at.row}), room.front);
    merged.whole = merged.front.size == 0;
  }
  row.for_each_question([&](const Question& question) {
    merged.words += question.words();
    return false;
  });
  return merged;
}

// Round 2: writes one shard's answers to a row's questions. `out` must start as zeros.
template <class Team, LocalRow Row, ListMerger Merger>
LOTCAST_HD void answer_shard(Row& edited, const Slice& slice, const MergedRow<Merger>& merged,
                             uint64_t* out) {
  // Masses are asked for down the front, so each needs only the tokens since the one before.
  Question last = {Question::mass, false, numerics::kNoToken};
  numerics::Mass mass = 0;
  merged.for_each_question([&](const Question& question) {
    auto&& row = reported(edited, question.raw ? LogprobsMode::raw : LogprobsMode::tempered);
    uint64_t answer = 0;
    if (question.kind == Question::mass) {
      const bool continues = question.floor != numerics::kEveryToken &&
                             question.floor <= last.floor &&
                             question.same({Question::mass, last.raw, question.floor, last.scale});
      answer = mass = continues ? mass + row.tally(&question.scale, question.floor, last.floor).mass
                                : row.mass(question.scale, question.floor);
      last = question;
    } else if (question.kind == Question::count) {
      answer = row.count(question.floor);
    } else if (question.kind == Question::ranked) {
      const List top = row.ranked(static_cast<int>(question.floor));
      parallel::share_out<Team>(top.size, [&](int i) { out[i] = top.keys[i]; });
    } else if (const auto id = static_cast<int32_t>(question.floor); slice.holds(id)) {
      answer = numerics::bit_cast<uint32_t>(row.logit(id));
    }
    if (Team::index() == 0 && question.kind != Question::ranked) {
      *out = answer;
    }
    out += question.words();
    return false;
  });
}

}  // namespace lotcast::sampling
