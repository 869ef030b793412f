// What the deciding code needs from a back end: a few passes over one row of logits.
//
// Tokens are named by their keys (numerics/rank.h). A `floor` selects the tokens whose key is at
// least it, and a `ceiling` those below it.
#pragma once

#include <concepts>

#include "lotcast/options.h"
#include "numerics/noise.h"
#include "numerics/rank.h"
#include "numerics/scale.h"
#include "parallel/team.h"

namespace lotcast::sampling {

using numerics::Key;
using numerics::Mass;
using numerics::Scale;

// Tokens in rank order.
struct List {
  const Key* keys = nullptr;
  int size = 0;
};

// The mass and number of the tokens in an interval of keys.
struct Tally {
  Mass mass = 0;
  int count = 0;
  float lowest = numerics::kInfinity;       // The lowest logit in the interval.
  float next_below = -numerics::kInfinity;  // The highest logit below the interval.
};

// The keys in [floor, ceiling).
struct Interval {
  Key floor;
  Key ceiling;
};

struct Sum {
  Mass mass = 0;
  int count = 0;
};

// The tokens from each of three floors up: a base, and the two ends of an interval above it.
struct ThreeSums {
  Sum from_base, from_floor, from_ceiling;
};

// An estimated sum is within a share of the true mass, by default this one, plus some slack for
// rounded weights.
inline constexpr double kEstimateError = 0.002;
inline constexpr double kEstimateSlack = 0x1p-17;

// Approximate sums of weights over the blocks whose maximum is in [low, high). They may differ
// between back ends, so they are used only where their error bound makes the answer certain.
struct Estimate {
  double before = 0;    // Of those blocks' tokens from the floor up.
  double opened = 0;    // Of all those blocks' tokens.
  double unopened = 0;  // Of the maxima of the blocks below `low`.
  double error = kEstimateError;

  LOTCAST_HD double at_least(double sum) const { return sum * (1.0 - error) - kEstimateSlack; }
  LOTCAST_HD double at_most(double sum) const { return sum * (1.0 + error) + kEstimateSlack; }
};

// Any row that a token can be drawn from, even one that exists only as its shards' messages.
// The status is ok if there is no NaN and some logit is above -inf. Only then may the rest be used.
template <class R>
concept DrawableRow =
    parallel::SummingTeam<typename R::ListTeam> &&
    requires(R row, int n, Key floor, Scale scale, numerics::Noise noise, List list) {
      { row.status() } -> std::same_as<Status>;
      { row.max() } -> std::same_as<float>;
      { row.best() } -> std::same_as<Key>;  // The first token in rank order. It may cost a pass.
      { row.logit(n) } -> std::same_as<float>;
      { row.top(R::kListLimit) } -> std::same_as<List>;  // The first n <= kListLimit above -inf.
      { row.ranked(n) } -> std::same_as<List>;           // The first n, for any n, -inf included.
      { row.count(floor) } -> std::same_as<int>;
      { row.mass(scale, floor) } -> std::same_as<Mass>;
      { row.race(scale, noise, floor) } -> std::same_as<Key>;  // The Gumbel-max winner.
      { row.race(scale, noise, list) } -> std::same_as<Key>;
    };

// A row that has its logits at hand, and so can also find exactly where a filter cuts it.
template <class R>
concept LocalRow = DrawableRow<R> && requires(R row, int n, float logit, Key floor, Key ceiling,
                                              Scale scale, Interval guess) {
  R::kEstimateBands;  // The most steps in which to estimate a row's total. See nucleus.h.
  { row.estimate(scale, floor, logit, logit) } -> std::same_as<Estimate>;
  { row.tally(&scale, floor, ceiling) } -> std::same_as<Tally>;  // A null scale skips the mass.
  { row.first_floor(n) } -> std::same_as<Key>;    // The floor of exactly the first n tokens.
  { row.floor_holding(n) } -> std::same_as<Key>;  // A cheap floor of n or more, or kEveryToken.
  { row.nth_at(logit, n) } -> std::same_as<Key>;  // The n-th token, from 1, with this logit.
  // Guesses a short interval in which the running mass reaches the given share. Any interval from
  // the floor up is correct; a good one only saves passes.
  { row.guess_cut(scale, floor, 0.5) } -> std::same_as<Interval>;
  { row.weigh_floors(scale, floor, guess) } -> std::same_as<ThreeSums>;
  // If `fits_narrowed` has room for its tokens, `narrowed` copies an interval into a short row,
  // which `narrow_again` shortens further. `widened` turns that row's keys into this row's.
  { row.fits_narrowed(n) } -> std::same_as<bool>;
  row.narrowed(floor, ceiling).narrow_again(floor, ceiling);
  { row.widened(floor) } -> std::same_as<Key>;
};

// A row that can also answer for its logits as they came, before any edit.
template <class R>
concept ReportingRow = DrawableRow<R> && requires(R row) {
  { row.is_edited() } -> std::same_as<bool>;
  row.unedited();
};

// Whether `key` is the row's first token. Most keys are ruled out without finding that token.
template <DrawableRow Row>
LOTCAST_HD bool is_best(Row& row, Key key) {
  return numerics::logit_of(key) == row.max() && key == row.best();
}

// The row that logprobs of this mode are taken from.
template <ReportingRow Row>
LOTCAST_HD decltype(auto) reported(Row& row, LogprobsMode mode) {
  return mode == LogprobsMode::raw && row.is_edited() ? row.unedited() : row;
}

}  // namespace lotcast::sampling
