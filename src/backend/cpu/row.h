// The CPU's Row, as sampling/row.h describes it.
#pragma once

#include <optional>

#include "backend/cpu/scratch.h"
#include "lotcast/options.h"
#include "sampling/distribution.h"

namespace lotcast::cpu {

class Row {
 public:
  using ListTeam = parallel::Solo;
  static constexpr int kListLimit = cpu::kListLimit;
  static constexpr int kEstimateBands = 5;

  // Reads the slice once. If status() is not ok, only status() and logit() may be called.
  Row(const Worker& worker, const Slice& slice, const Edits& edits, float* maxima);

  Status status() const { return status_; }
  float max() const { return numerics::logit_of(best_); }
  int32_t end() const { return view_.slice.end; }
  Key best() const { return best_; }
  float logit(int32_t id) const { return view_.logit(id); }
  float scored_logit(int64_t /*index*/, int32_t id) const { return logit(id); }

  // A list is valid until the next one is made with the same scratch.
  sampling::List top(int k) const;
  // The first n tokens of the slice in rank order, for any n, including tokens at -inf.
  sampling::List ranked(int n);

  Key race(const Scale& scale, const numerics::Noise& noise, sampling::List list) const {
    return kernels_.race_list(scale, noise, list);
  }
  // The first race caches the blocks' noise, so later ones must use the same scale and noise, and a
  // floor that is no lower.
  Key race(const Scale& scale, const numerics::Noise& noise, Key floor);

  int count(Key floor) const { return kernels_.count(view_, floor); }
  Mass mass(const Scale& scale, Key floor) const;
  sampling::Estimate estimate(const Scale& scale, Key floor, float low, float high) const {
    return kernels_.estimate(view_, scale, floor, low, high);
  }
  sampling::Tally tally(const Scale* scale, Key floor, Key ceiling) const {
    return kernels_.tally(view_, scale, floor, ceiling);
  }

  sampling::ThreeSums weigh_floors(const Scale& scale, Key base,
                                   sampling::Interval interval) const {
    return kernels_.weigh_floors(view_, scale, base, interval);
  }
  sampling::Interval guess_cut(const Scale& scale, Key base, double share) const;

  Key first_floor(int k);
  Key floor_holding(int k) const { return numerics::floor_at(kernels_.logit_holding(view_, k)); }
  Key nth_at(float logit, int n) const { return kernels_.nth_at(view_, logit, n); }
  bool fits_narrowed(int count) const { return count <= worker_.scratch.narrow_capacity; }
  Row narrowed(Key floor, Key ceiling) const;
  void narrow_again(Key floor, Key ceiling);
  Key widened(Key key) const {
    return numerics::key_of(numerics::logit_of(key),
                            worker_.scratch.narrow_ids[numerics::id_of(key)]);
  }

  void write_probabilities(const Scale& scale, Key floor, float share, float* out) const {
    kernels_.write_probabilities(view_, scale, floor, share, out);
  }
  void write_distribution(const sampling::Filters& filters, const sampling::Sieve& sieve,
                          float* out);
  void write_kept(Key floor, uint32_t* out) const { kernels_.write_kept(view_, floor, out); }

 protected:
  Peak scan();

  Worker worker_;
  const Kernels& kernels_;
  RowView view_;
  Status status_ = Status::ok;
  Key best_ = 0;
  std::optional<numerics::Runner> first_runner_;  // Set once the blocks' noise is drawn.
  float highest_bound_ = 0;
};

// A row with its edits applied. The unedited logits get a scan of their own only if asked for.
class EditedRow : public Row {
 public:
  EditedRow(const Worker& worker, const Slice& slice, const Edits& edits)
      : Row(worker, slice, edits, worker.scratch.maxima) {}

  bool is_edited() const { return view_.shown != nullptr; }
  Row& unedited() {
    if (!raw_) {
      raw_.emplace(worker_, view_.slice, Edits{}, worker_.scratch.raw_maxima);
    }
    return *raw_;
  }

 private:
  std::optional<Row> raw_;
};
static_assert(sampling::LocalRow<Row> && sampling::ReportingRow<EditedRow>);

}  // namespace lotcast::cpu
