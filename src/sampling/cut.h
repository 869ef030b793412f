// Finds the token at which a running count or mass, in rank order, reaches a target. It narrows a
// bracket of logits around that token, with no sort.
#pragma once

#include "numerics/scalar.h"
#include "sampling/filters.h"

namespace lotcast::sampling {

// The tokens that may still be the cut. Their logits are in [low, high].
struct Bracket {
  Key floor;
  float low;
  float high;
  int count;
  uint64_t amount;     // Their count or mass, whichever the target measures.
  uint64_t wanted;     // How much of that, from the top, reaches the target. In [1, amount].
  uint64_t above = 0;  // The count or mass of the tokens before these.
  int stalls = 0;      // How many pivots in a row have removed few tokens.

  LOTCAST_HD Key ceiling() const { return numerics::key_of(high, 0) + 1; }
};

// A logit in (low, high]. The choice affects only the number of passes.
LOTCAST_HD float choose_pivot(const Bracket& bracket, const Scale* scale) {
  const uint32_t low = numerics::to_ordered(bracket.low + 0.0F);
  const uint32_t high = numerics::to_ordered(bracket.high + 0.0F);
  const float halfway = numerics::from_ordered(high - (high - low) / 2);
  if (bracket.stalls >= 3) {
    return halfway;  // At most 32 of these end the search, however the logits are spread.
  }
  double span = double{bracket.high} - bracket.low;
  if (scale != nullptr) {
    span =
        numerics::smaller(span, -numerics::kMasslessExponent * numerics::kLn2 * scale->temperature);
  }
  // Aim a little past the linear guess, toward the middle, so that the cut falls in the short part.
  const double share = static_cast<double>(bracket.wanted) / static_cast<double>(bracket.amount);
  const auto pivot = static_cast<float>(bracket.high - span * (0.15 + 0.7 * share));
  return pivot > bracket.low && pivot <= bracket.high ? pivot : halfway;
}

template <class Row>
LOTCAST_HD void split(Row& row, const Scale* scale, Bracket& bracket) {
  assert(bracket.wanted >= 1 && bracket.wanted <= bracket.amount);
  const Key floor = numerics::floor_at(choose_pivot(bracket, scale));
  const Tally upper = row.tally(scale, floor, bracket.ceiling());
  const uint64_t amount = scale != nullptr ? upper.mass : static_cast<uint64_t>(upper.count);
  const int count = bracket.count;
  if (amount >= bracket.wanted) {
    bracket.floor = floor;
    bracket.low = upper.lowest;
    bracket.count = upper.count;
    bracket.amount = amount;
  } else {
    bracket.high = upper.next_below;
    bracket.count -= upper.count;
    bracket.amount -= amount;
    bracket.wanted -= amount;
    bracket.above += amount;
  }
  bracket.stalls = bracket.count > count - count / 8 - 1 ? bracket.stalls + 1 : 0;
}

struct Cut {
  Key token;
  uint64_t amount;  // The count or mass up to and including it.
};

// Once the bracket holds one logit value, its tokens weigh the same and rank by id.
template <class Row>
LOTCAST_HD Cut cut_among_ties(Row& row, const Bracket& bracket) {
  const uint64_t each = bracket.amount / static_cast<uint64_t>(bracket.count);
  const uint64_t taken = (bracket.wanted + each - 1) / each;
  return {row.nth_at(bracket.low, static_cast<int>(taken)), bracket.above + taken * each};
}

// Narrows the bracket down to the cut, on a short copy of its tokens once they fit. The target is a
// count if `scale` is null, and otherwise a mass.
template <LocalRow Row>
LOTCAST_HD Cut descend(Row& row, const Scale* scale, Bracket bracket) {
  while (bracket.low < bracket.high && !row.fits_narrowed(bracket.count)) {
    split(row, scale, bracket);
  }
  if (bracket.low == bracket.high) {
    return cut_among_ties(row, bracket);
  }
  auto narrowed = row.narrowed(bracket.floor, bracket.ceiling());
  for (int size = bracket.count; bracket.low < bracket.high;) {
    if (size > 256 && bracket.count < size / 3) {
      narrowed.narrow_again(numerics::floor_at(bracket.low), bracket.ceiling());
      size = bracket.count;
    }
    split(narrowed, scale, bracket);
  }
  const Cut cut = cut_among_ties(narrowed, bracket);
  return {row.widened(cut.token), cut.amount};
}

// The floor of the first k tokens.
template <LocalRow Row>
LOTCAST_HD Key cut_by_count(Row& row, int k) {
  const Key floor = row.floor_holding(k);
  const Tally all = row.tally(nullptr, floor, numerics::kNoToken);
  if (all.count <= k) {
    return floor;
  }
  const Bracket bracket = {floor,
                           all.lowest,
                           row.max(),
                           all.count,
                           static_cast<uint64_t>(all.count),
                           static_cast<uint64_t>(k)};
  return descend(row, nullptr, bracket).token;
}

// The last token that top-p keeps, when its total is the mass from `base` up. The one pass that
// finds the total also weighs both sides of a guess, which is usually all the bracket needs.
template <LocalRow Row>
LOTCAST_HD Cut cut_by_mass(Row& row, const Filters& filters, Key base) {
  const Scale scale = filters.filter_scale(row.max());
  const Interval guess = row.guess_cut(scale, base, filters.top_p_share());
  const ThreeSums sums = row.weigh_floors(scale, base, guess);
  const Mass limit = filters.top_p_limit(sums.from_base.mass);
  // The cut is above the guess, in it, or below it.
  const auto in_part = [&](auto above, auto within, auto below) {
    return sums.from_ceiling.mass >= limit ? above : sums.from_floor.mass >= limit ? within : below;
  };
  const Key ceiling = in_part(numerics::kNoToken, guess.ceiling, guess.floor);
  const Key floor = in_part(guess.ceiling, guess.floor, base);
  const Sum above = in_part(Sum{}, sums.from_ceiling, sums.from_floor);
  const Sum reached = in_part(sums.from_ceiling, sums.from_floor, sums.from_base);
  // Only the base can split equal logits, so the tokens below any other floor have lower logits.
  const float high =
      above.count == 0 ? scale.max : numerics::next_below(numerics::logit_of(ceiling));
  return descend(row, &scale,
                 {floor, numerics::logit_of(floor), high, reached.count - above.count,
                  reached.mass - above.mass, limit - above.mass, above.mass});
}

}  // namespace lotcast::sampling
