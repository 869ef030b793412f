// A DrawableRow (sampling/row.h) that exists only as its shards' summaries and answers. The same
// deciding code runs on it as on a whole row, which is why the bits are the same.
#pragma once

#include "sampling/request.h"
#include "sampling/shards/merger.h"
#include "sampling/shards/messages.h"

namespace lotcast::sampling {

// Something that each shard works out about its own tokens in the second round.
struct Question {
  enum Kind { mass, count, logit, ranked };
  Kind kind;
  bool raw;                 // About the incoming logits, not the edited ones.
  numerics::Key floor = 0;  // For `logit` the id, and for `ranked` how many.
  numerics::Scale scale{};

  LOTCAST_HD size_t words() const { return kind == ranked ? floor : 1; }
  LOTCAST_HD bool same(const Question& other) const {
    return kind == other.kind && raw == other.raw && floor == other.floor &&
           scale.temperature == other.scale.temperature;
  }
};

template <ListMerger Merger>
class MergedRow {
 public:
  using ListTeam = Merger::ListTeam;
  static constexpr int kListLimit = kSummaryLimit;

  LOTCAST_HD MergedRow(const Merger& merger, const Messages& messages, const Merged& merged,
                       const Request& request, const Node& at)
      : merger_(merger),
        messages_(messages),
        merged_(merged),
        index_(request.index(at)),
        task_(request.task(at)),
        scored_(request.scored(at.row)),
        raw_(request.scores() && task_.mode == LogprobsMode::raw) {}

  LOTCAST_HD const RowTask& task() const { return task_; }

  // Calls ask(question) for all that the deciding code might want to know, whichever candidate
  // wins, and stops if `ask` returns true. Answers are laid out in this order.
  template <class Ask>
  LOTCAST_HD void for_each_question(const Ask& ask) const {
    const Sieve& sieve = merged_.sieve;
    const float max = numerics::logit_of(merged_.best);
    const numerics::Scale filter = task_.filters.filter_scale(max);
    bool done = merged_.status != Status::ok || merged_.whole;
    const auto need = [&](bool wanted, const Question& question) {
      done = done || (wanted && ask(question));
    };
    for (int i = 1; i < merged_.front.size; ++i) {
      need(sieve.open_p, {Question::mass, false, merged_.front.keys[i] + 1, filter});
      need(sieve.open_k != 0, {Question::count, false, merged_.front.keys[i] + 1});
    }
    need(sieve.open_p && merged_.front.size > 1, {Question::mass, false, sieve.top_p_base, filter});
    if (task_.top_n < 0 || done) {
      return;
    }
    const bool raw = task_.mode == LogprobsMode::raw;
    const numerics::Key best = raw ? merged_.raw_best : merged_.best;
    const numerics::Key kept = task_.needs_kept_set() ? sieve.floor : numerics::kEveryToken;
    need(true, {Question::mass, raw, kept,
                scale_for(task_.mode, task_.filters, numerics::logit_of(best))});
    need(task_.top_n > 0, {Question::ranked, raw, static_cast<numerics::Key>(task_.top_n)});
    for (int i = 0; i < (task_.given >= 0 ? 1 : merged_.front.size); ++i) {
      const uint32_t id = task_.given >= 0 ? task_.given : numerics::id_of(merged_.front.keys[i]);
      const numerics::Key key = numerics::key_of(candidate_logit(id, raw), id);
      need(key >= kept && (key != best || task_.ties == RankTies::last),
           {Question::count, raw, rank_floor(key, task_.ties, kept)});
    }
    for (int64_t i = 0; i < scored_.size; ++i) {
      need(true, {Question::logit, raw, static_cast<numerics::Key>(scored_.id(i))});
    }
  }

  LOTCAST_HD bool is_edited() const { return true; }
  LOTCAST_HD MergedRow unedited() const {
    MergedRow row = *this;
    row.raw_ = true;
    return row;
  }

  LOTCAST_HD Status status() const { return merged_.status; }
  LOTCAST_HD numerics::Key best() const { return raw_ ? merged_.raw_best : merged_.best; }
  LOTCAST_HD float max() const { return numerics::logit_of(best()); }
  LOTCAST_HD List top(int /*k*/) const { return merged_.list; }
  LOTCAST_HD float logit(int32_t id) const { return candidate_logit(id, raw_); }

  // The scored tokens are the row's last questions.
  LOTCAST_HD float scored_logit(int64_t offset, int32_t /*id*/) const {
    const size_t first = merged_.offset + merged_.words - scored_.size;
    return numerics::bit_cast<float>(static_cast<uint32_t>(sum_at(first + offset)));
  }

  // The race was run when the summaries were merged: along the front, scores only rise.
  LOTCAST_HD numerics::Key race(const numerics::Scale&, const numerics::Noise&,
                                numerics::Key floor) const {
    const List front = reaching(merged_.front, floor);
    return front.keys[front.size - 1];
  }
  LOTCAST_HD numerics::Key race(const numerics::Scale&, const numerics::Noise&, List) const {
    return merged_.front.keys[0];
  }

  LOTCAST_HD int count(numerics::Key floor) const {
    return static_cast<int>(sum_at(find({Question::count, raw_, floor})));
  }
  LOTCAST_HD numerics::Mass mass(const numerics::Scale& scale, numerics::Key floor) const {
    return sum_at(find({Question::mass, raw_, floor, scale}));
  }

  LOTCAST_HD List ranked(int n) const {
    if (n == 0) {
      return {};
    }
    const size_t offset = find({Question::ranked, raw_, static_cast<numerics::Key>(n)});
    // A shard with fewer tokens leaves zeros.
    const auto given = [&](int shard) { return reaching({messages_.answer(shard, offset), n}, 1); };
    return merger_.merge(messages_.shards, given, n, merger_.room());
  }

 private:
  LOTCAST_HD float candidate_logit(uint32_t id, bool raw) const {
    const Summary& summary = messages_.summary(messages_.owner(id), index_);
    if (task_.scores) {
      return summary.given;
    }
    int i = 0;
    while (numerics::id_of(summary.keys[i]) != id) {
      ++i;
      assert(i < summary.size);
    }
    return raw ? summary.raw[i] : numerics::logit_of(summary.keys[i]);
  }

  // The offset of a question's answer in each shard's message.
  LOTCAST_HD size_t find(const Question& wanted) const {
    size_t offset = merged_.offset;
    for_each_question([&](const Question& question) {
      offset += question.same(wanted) ? 0 : question.words();
      return question.same(wanted);
    });
    assert(offset < merged_.offset + merged_.words);  // The shards were asked this.
    return offset;
  }

  LOTCAST_HD uint64_t sum_at(size_t offset) const {
    uint64_t sum = 0;
    for (int shard = 0; shard < messages_.shards; ++shard) {
      sum += *messages_.answer(shard, offset);
    }
    return sum;
  }

  Merger merger_;
  const Messages& messages_;
  const Merged& merged_;
  int64_t index_;
  RowTask task_;
  Numbers scored_;
  bool raw_;
};

}  // namespace lotcast::sampling
