// Says whether top-p keeps a token, with as little work as makes the answer certain.
#pragma once

#include "numerics/noise.h"
#include "sampling/filters.h"

namespace lotcast::sampling {

template <DrawableRow Row>
class NucleusTest {
 public:
  // The total is the mass from `base` up.
  LOTCAST_HD NucleusTest(Row& row, const Filters& filters, Key base)
      : row_(row), filters_(filters), scale_(filters.filter_scale(row.max())), base_(base) {}

  LOTCAST_HD bool keeps(Key token) {
    if constexpr (LocalRow<Row>) {
      const bool estimable = limit_ == 0 && base_ == numerics::kEveryToken;
      const Verdict verdict = estimable ? judge_by_estimates(token) : Verdict::too_close;
      if (verdict != Verdict::too_close) {
        return verdict == Verdict::kept;
      }
    }
    if (limit_ == 0) {
      limit_ = filters_.top_p_limit(row_.mass(scale_, base_));
    }
    return row_.mass(scale_, token + 1) < limit_;
  }

 private:
  enum class Verdict { kept, dropped, too_close };

  // The mass before the token lies in the blocks whose maximum reaches its logit. Any other block
  // weighs from 1 to 64 times its maximum's weight, which bounds the total. Those blocks are opened
  // in bands, heaviest first, until the bounds decide.
  LOTCAST_HD Verdict judge_by_estimates(Key token) {
    float low = numerics::logit_of(token);
    Estimate sum = row_.estimate(scale_, token + 1, low, numerics::next_above(numerics::kInfinity));
    for (int band = 1;; ++band) {
      const double total_high = sum.opened + numerics::kBlockSize * sum.unopened;
      total_low_ = numerics::larger(total_low_, sum.at_least(sum.opened + sum.unopened));
      total_high_ = numerics::smaller(total_high_, sum.at_most(total_high));
      if (sum.at_most(sum.before) < filters_.top_p_share() * total_low_) {
        return Verdict::kept;
      }
      if (sum.at_least(sum.before) > filters_.top_p_share() * total_high_) {
        return Verdict::dropped;
      }
      if (band > Row::kEstimateBands || sum.unopened == 0) {
        return Verdict::too_close;
      }
      const float high = low;
      low = band < Row::kEstimateBands ? low - static_cast<float>(band) * scale_.temperature
                                       : -numerics::kInfinity;
      const Estimate more = row_.estimate(scale_, numerics::kNoToken, low, high);
      sum.opened += more.opened;
      sum.unopened = more.unopened;
    }
  }

  Row& row_;
  const Filters& filters_;
  Scale scale_;
  Key base_;
  double total_low_ = 0;
  double total_high_ = numerics::kInfinity;
  Mass limit_ = 0;  // 0 until the exact total is known.
};

}  // namespace lotcast::sampling
