// A row that exists only as its parts' summaries and answers, as a Row of select/row.h. The same
// deciding code runs on it as on a whole row, which is why the bits are the same.
#pragma once

#include <algorithm>

#include "cpu/scratch.h"
#include "sampling/row_steps.h"
#include "sampling/shard_state.h"

namespace lotcast::sampling {

// Something that each part works out about its own tokens in the second round.
struct Question {
  enum Kind { mass, count, logit, ranked };
  Kind kind;
  bool raw;              // About the incoming logits, not the edited ones.
  rules::Key floor = 0;  // For `logit` the id, and for `ranked` how many.
  rules::Scale scale{};

  size_t words() const { return kind == ranked ? floor : 1; }
  bool same(const Question& other) const {
    return kind == other.kind && raw == other.raw && floor == other.floor &&
           scale.temperature == other.scale.temperature;
  }
};

class MergedRow {
 public:
  static constexpr int kListLimit = select::kSummaryLimit;
  static constexpr bool kFindsCuts = false;

  // `scored` is null when the call draws.
  MergedRow(const cpu::Worker& worker, const ShardState& state, int64_t index, const RowTask& task,
            const cpu::Numbers* scored)
      : worker_(worker),
        state_(state),
        merged_(state.merged[index]),
        index_(index),
        task_(task),
        scored_(scored),
        raw_(scored != nullptr && task.mode == LogprobsMode::raw) {}

  // Calls ask(question) for all that the deciding code might want to know, whichever candidate
  // wins, until it returns true.
  template <class Ask>
  void for_each_question(const Ask& ask) const {
    const select::Sieve& sieve = merged_.sieve;
    const float max = rules::logit_of(merged_.best);
    const rules::Scale filter = task_.plan.filter_scale(max);
    bool done = merged_.status != Status::ok || merged_.whole;
    const auto need = [&](bool wanted, const Question& question) {
      done = done || (wanted && ask(question));
    };
    for (int i = 1; i < merged_.front_size; ++i) {
      need(sieve.open_p, {Question::mass, false, merged_.front[i] + 1, filter});
      need(sieve.open_k != 0, {Question::count, false, merged_.front[i] + 1});
    }
    need(sieve.open_p && merged_.front_size > 1, {Question::mass, false, sieve.top_p_base, filter});
    if (task_.top_n < 0 || done) {
      return;
    }
    const bool raw = task_.mode == LogprobsMode::raw;
    const rules::Key best = raw ? merged_.raw_best : merged_.best;
    need(true, {Question::mass, raw, task_.needs_kept_set() ? sieve.floor : rules::kEveryToken,
                select::scale_for(task_.mode, task_.plan, rules::logit_of(best))});
    need(task_.top_n > 0, {Question::ranked, raw, static_cast<rules::Key>(task_.top_n)});
    for (int i = 0; i < merged_.front_size; ++i) {
      const uint32_t id = rules::id_of(merged_.front[i]);
      const rules::Key key = rules::key_of(candidate_logit(id, raw), id);
      need(key != best, {Question::count, raw, key + 1});
    }
    for (int64_t i = 0; scored_ != nullptr && i < scored_->size; ++i) {
      need(scored_->id(i) >= 0, {Question::logit, raw, static_cast<rules::Key>(scored_->id(i))});
    }
  }

  // From here on, the row answers for the logits that this mode reports.
  MergedRow& reported(LogprobsMode mode) {
    raw_ = mode == LogprobsMode::raw;
    return *this;
  }

  Status status() const { return merged_.status; }
  rules::Key best() const { return raw_ ? merged_.raw_best : merged_.best; }
  select::List top(int /*k*/) const { return {merged_.list, merged_.list_size}; }

  float logit(int32_t id) {
    if (scored_ == nullptr) {
      return candidate_logit(id, raw_);
    }
    // Score reads its tokens in the order that they were asked about.
    next_logit_ =
        next_logit_ != 0 ? next_logit_ + 1 : find({Question::logit, raw_, rules::Key(id)});
    return rules::bit_cast<float>(static_cast<uint32_t>(sum_at(next_logit_)));
  }

  // The race was run when the summaries were merged: along the front, scores only rise.
  rules::Key race(const rules::Scale&, const rules::Noise&, rules::Key floor) const {
    const select::List front = select::reaching({merged_.front, merged_.front_size}, floor);
    return front.keys[front.size - 1];
  }
  rules::Key race(const rules::Scale&, const rules::Noise&, select::List) const {
    return merged_.front[0];
  }

  int count(rules::Key floor) const {
    return static_cast<int>(sum_at(find({Question::count, raw_, floor})));
  }
  rules::Mass mass(const rules::Scale& scale, rules::Key floor) const {
    return sum_at(find({Question::mass, raw_, floor, scale}));
  }

  select::List ranked(int n) const {
    rules::Key* keys = worker_.scratch.keys;
    const size_t place = n > 0 ? find({Question::ranked, raw_, static_cast<rules::Key>(n)}) : 0;
    int size = 0;
    for (int part = 0; n > 0 && part < std::ssize(state_.parts); ++part) {
      const rules::Key* first = state_.answers.incoming<uint64_t>(part) + place;
      const auto given = static_cast<int>(std::find(first, first + n, 0) - first);
      size = select::merge_into(keys, size, {first, given}, n);
    }
    return {keys, size};
  }

 private:
  float candidate_logit(uint32_t id, bool raw) const {
    const select::Summary& summary = state_.summary(state_.owner(id), index_);
    int i = 0;
    while (rules::id_of(summary.keys[i]) != id) {
      ++i;
    }
    return raw ? summary.raw[i] : rules::logit_of(summary.keys[i]);
  }

  size_t find(const Question& wanted) const {
    size_t place = merged_.place;
    for_each_question([&](const Question& question) {
      place += question.same(wanted) ? 0 : question.words();
      return question.same(wanted);
    });
    return place;
  }

  uint64_t sum_at(size_t place) const {
    uint64_t sum = 0;
    for (int part = 0; part < std::ssize(state_.parts); ++part) {
      sum += state_.answers.incoming<uint64_t>(part)[place];
    }
    return sum;
  }

  const cpu::Worker& worker_;
  const ShardState& state_;
  const Merged& merged_;
  int64_t index_;
  RowTask task_;
  const cpu::Numbers* scored_;
  bool raw_;
  size_t next_logit_ = 0;
};

}  // namespace lotcast::sampling
