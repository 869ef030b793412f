// A GPU's Row, as sampling/row.h describes it. Every thread of the row's cluster makes each call.
#pragma once

#include "backend/cuda/kernels/race.h"
#include "backend/cuda/kernels/scan.h"
#include "backend/cuda/kernels/top.h"
#include "sampling/distribution.h"

namespace lotcast::cuda {

class Row {
 public:
  using ListTeam = Warp;
  static constexpr int kListLimit = cuda::kListLimit;
  static constexpr int kEstimateBands = 1;

  // `max` is what the scan of this view returned.
  LOTCAST_DEVICE Row(const RowView& view, float max) : view_(&view) { set_max(max); }

  LOTCAST_DEVICE Status status() const { return status_; }
  LOTCAST_DEVICE float max() const { return max_; }
  LOTCAST_DEVICE float logit(int32_t id) const { return logit_at(*view_, id); }
  LOTCAST_DEVICE float scored_logit(int64_t /*index*/, int32_t id) const { return logit(id); }

  // This costs a pass, unless top() has already found the best token.
  LOTCAST_DEVICE Key best() {
    if (best_ == 0 && status_ == Status::ok) {
      best_ = first_at(*view_, max_);
    }
    return best_;
  }

  // A list is valid until the next one is made, or the next race over the row.
  LOTCAST_DEVICE sampling::List top(int k) {
    sampling::List list = leaders();
    if (list.size < k) {
      list = collect(*view_, floor_holding(k), numerics::kNoToken, k);
    }
    if (list.keys == nullptr) {
      list = between(first_floor(k), numerics::kNoToken);
    }
    best_ = list.keys[0];
    return {list.keys, numerics::smaller(list.size, k)};
  }

  // The slice's first n tokens in rank order, for any n, including tokens at -inf.
  LOTCAST_DEVICE sampling::List ranked(int n) {
    n = numerics::smaller(n, view_->slice.end - view_->slice.begin);
    const sampling::List finite = status_ == Status::ok && n > 0 ? top(n) : sampling::List();
    return finite.size < n ? between(nth_at(-kInfinity, n - finite.size), numerics::kNoToken)
                           : finite;
  }

  LOTCAST_DEVICE Key race(const Scale& scale, const numerics::Noise& noise,
                          sampling::List list) const {
    return race_list(scale, noise, list);
  }
  // The noise must be the task's, for which the lucks were drawn.
  LOTCAST_DEVICE Key race(const Scale& scale, const numerics::Noise& noise, Key floor) const {
    return race_row(*view_, scale, noise, floor);
  }

  LOTCAST_DEVICE sampling::Tally tally(const Scale* scale, Key floor, Key ceiling) const {
    return cuda::tally(*view_,
                       {scale != nullptr ? *scale : Scale{}, scale != nullptr, {floor, ceiling}});
  }
  LOTCAST_DEVICE int count(Key floor) const {
    const sampling::List known = leaders();
    return known.size > 0 && known.keys[known.size - 1] < floor
               ? sampling::reaching(known, floor).size
               : tally(nullptr, floor, numerics::kNoToken).count;
  }
  LOTCAST_DEVICE Mass mass(const Scale& scale, Key floor) const {
    return floor == numerics::kEveryToken ? whole_mass(*view_, scale)
                                          : tally(&scale, floor, numerics::kNoToken).mass;
  }
  LOTCAST_DEVICE sampling::Estimate estimate(const Scale& scale, Key floor, float low,
                                             float high) const {
    return cuda::estimate(*view_, scale, floor, low, high);
  }

  // A pass costs so little here that the search for a cut starts from the whole row.
  LOTCAST_DEVICE sampling::Interval guess_cut(const Scale&, Key base, double) const {
    return {base, numerics::kNoToken};
  }
  LOTCAST_DEVICE sampling::ThreeSums weigh_floors(const Scale& scale, Key base,
                                                  sampling::Interval) const {
    const sampling::Tally all = tally(&scale, base, numerics::kNoToken);
    return {{all.mass, all.count}, {all.mass, all.count}, {}};
  }

  LOTCAST_DEVICE Key first_floor(int k) const { return cut_by_count(*this, k); }
  LOTCAST_DEVICE Key floor_holding(int k) const { return cuda::floor_holding(*view_, max_, k); }
  LOTCAST_DEVICE Key nth_at(float logit, int n) const { return cuda::nth_at(*view_, logit, n); }
  LOTCAST_DEVICE bool fits_narrowed(int count) const { return count <= kSortLimit; }
  LOTCAST_DEVICE ShortRow narrowed(Key floor, Key ceiling) const {
    return {between(floor, ceiling)};
  }
  LOTCAST_DEVICE Key widened(Key key) const { return key; }

  // These two are for a slice that begins at 0.
  LOTCAST_DEVICE void write_distribution(const sampling::Filters& filters,
                                         const sampling::Sieve& sieve, float* out) {
    const auto kept = sampling::distribution(*this, LogprobsMode::processed, filters, sieve);
    const float share = kept.share();
    Cluster::sync();  // `out` may be the logits, which a slower CTA may still be reading.
    parallel::share_out<Cluster>(view_->slice.end, [&](int32_t id) {
      out[id] = kept.probability(logit_reaching(kept.floor, id), id, share);
    });
  }
  LOTCAST_DEVICE void write_kept(Key floor, uint32_t* out) const {
    const int32_t end = view_->slice.end;
    parallel::share_out<Cluster>((end + 31) / 32 * 32, [&](int32_t id) {
      const uint32_t bits =
          ballot(id < end && numerics::key_of(logit_reaching(floor, id), id) >= floor);
      if (Warp::index() == 0) {
        out[id / 32] = bits;
      }
    });
  }

 protected:
  LOTCAST_DEVICE void set_max(float max) {
    max_ = max;
    status_ = max > -kInfinity    ? Status::ok
              : max == -kInfinity ? Status::nothing_to_draw
                                  : Status::nan;
  }

  const RowView* view_;
  float max_;
  Status status_;

 private:
  // The first tokens in rank order, as far as an earlier call has listed them.
  LOTCAST_DEVICE sampling::List leaders() const {
    return state().leaders_of == view_ ? state().leaders : sampling::List();
  }

  LOTCAST_DEVICE sampling::List between(Key floor, Key ceiling) const {
    start_pass();
    return collect(*view_, floor, ceiling, 0);
  }

  LOTCAST_OUT_OF_LINE static Key cut_by_count(Row row, int k) {
    return sampling::cut_by_count(row, k);
  }

  // Returns -inf, without reading the logit, if the id's whole block is below the floor.
  LOTCAST_DEVICE float logit_reaching(Key floor, int32_t id) const {
    return view_->maxima[view_->block_of(id)] < numerics::logit_of(floor) ? -kInfinity : logit(id);
  }

  Key best_ = 0;
};

}  // namespace lotcast::cuda
