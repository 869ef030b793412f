// What the deciding code in this folder needs from a back end: passes over one row.
//
// A Row has a finite or +inf maximum, and no NaN. Floors and ceilings are rank keys.
//
//   ListTeam                            the team that shares a loop over a list
//   Key best()                          the first token in rank order
//   float logit(id)
//   List top(k)                         the first k <= Row::kListLimit tokens above -inf
//   Key race(scale, noise, floor)       the winner among the tokens from `floor` up
//   Key race(scale, noise, list)        the winner among the listed tokens
//   int count(floor)                    how many tokens there are from `floor` up
//   Mass mass(scale, floor)             and their mass
//
// A row that has its logits at hand sets kFindsCuts, and also has the calls below. Any other must
// not be given a plan that needs a cut.
//
//   Estimate estimate(scale, floor, low, high)
//   Key first_floor(k)                  the floor of the first k tokens: see cut_by_count
//   Tally tally(scale or null, floor, ceiling)   of the keys in [floor, ceiling)
//   Interval guess_cut(scale, base, share)       any interval from `base` up; best a short one
//                                                where the running mass reaches that share
//   ThreeSums weigh_floors(scale, base, interval)
//   Key floor_holding(k)                a cheap floor with at least k tokens, or kEveryToken
//   Key nth_at(logit, n)                the n-th token, from 1, with exactly this logit
//   bool fits_narrowed(count)           whether `narrowed` has room for so many tokens
//   Row narrowed(floor, ceiling)        those tokens alone, as a short row in the same order
//   void narrow_again(floor, ceiling)   of a short row: drops its other tokens
//   Key widened(key)                    a token of that short row, as a token of this one
#pragma once

#include "numerics/rank.h"
#include "numerics/scale.h"

namespace lotcast::sampling {

using numerics::Key;
using numerics::Mass;
using numerics::Scale;

// Tokens in rank order.
struct List {
  const Key* keys = nullptr;
  int size = 0;
};

struct Tally {
  Mass mass = 0;
  int count = 0;
  float lowest = numerics::kInfinity;       // The lowest logit in the interval.
  float next_below = -numerics::kInfinity;  // The highest logit below it.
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

// Quick weights, with the heaviest token's as 1, of the blocks whose maximum is in [low, high).
// They may differ between back ends, because they only ever stand in for a certain answer.
struct Estimate {
  double before = 0;    // Of those blocks' tokens from the floor up.
  double opened = 0;    // Of all those blocks' tokens.
  double unopened = 0;  // Of the maxima of the blocks below `low`.
};

// An estimated sum is within this share of the true mass, plus this much for rounded weights.
inline constexpr double kEstimateError = 0.002;
inline constexpr double kEstimateSlack = 0x1p-17;

}  // namespace lotcast::sampling
