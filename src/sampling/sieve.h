// Applies a row's filters. A top-k or top-p that is costly to locate is left as an open test.
#pragma once

#include "parallel/team.h"
#include "sampling/cut.h"
#include "sampling/filters.h"

namespace lotcast::sampling {

// A token is kept if it reaches `floor` and passes the tests that are still open.
struct Sieve {
  Key floor = numerics::kEveryToken;
  List list;                               // If not empty, exactly the kept tokens.
  int open_k = 0;                          // If not 0, a token must be among the first `open_k`.
  bool open_p = false;                     // A token must still be tested against top-p.
  Key top_p_base = numerics::kEveryToken;  // The floor of top-p's total.
  Mass known_mass = 0;                     // If not 0, the kept tokens' mass in the draw.

  LOTCAST_HD bool open() const { return open_k != 0 || open_p; }
};

// The listed tokens from `floor` up.
LOTCAST_HD List reaching(List list, Key floor) {
  int low = list.size > 0 && list.keys[list.size - 1] >= floor ? list.size : 0;
  while (low < list.size) {
    const int middle = (low + list.size) / 2;
    const bool reaches = list.keys[middle] >= floor;
    low = reaches ? middle + 1 : low;
    list.size = reaches ? list.size : middle;
  }
  return list;
}

// The tokens that top-p keeps, when the list holds all that count in its total. They are dropped
// from the end, with each worker testing one in each step.
template <parallel::SummingTeam Team>
LOTCAST_HD List nucleus_of(const Filters& filters, List list) {
  const Scale scale = filters.filter_scale(numerics::logit_of(list.keys[0]));
  // A step is a token for each worker, counted from the end.
  const auto mass_in = [&](int step) {
    const int index = list.size - 1 - step * Team::count() - Team::index();
    const Mass mass =
        numerics::mass_of(scale, numerics::logit_of(list.keys[numerics::larger(index, 0)]));
    return index >= 0 ? mass : 0;
  };
  // The first two are apart from the loop, so that a GPU works on both at once.
  Mass mine = mass_in(0);
  Mass left = mine + mass_in(1);
  LOTCAST_NO_UNROLL
  for (int step = 2; step * Team::count() < list.size; ++step) {
    left += mass_in(step);
  }
  left = Team::sum(left);
  const Mass limit = filters.top_p_limit(left);
  for (int step = 0;; mine = mass_in(++step)) {
    const int dropped = Team::sum(left - Team::running_sum(mine) >= limit ? 1 : 0);
    if (dropped < Team::count()) {
      return {list.keys, list.size - step * Team::count() - dropped};
    }
    left -= Team::sum(mine);
  }
}

// Whether top-k is on, and small enough for the first k tokens to be listed.
LOTCAST_HD bool lists(const Filters& filters, int list_limit) {
  return filters.top_k != 0 && filters.top_k <= list_limit;
}

// Whether top-p's total depends on a top-k that is too long to list.
LOTCAST_HD bool total_needs_cut(const Filters& filters, int list_limit) {
  return !filters.greedy() && filters.top_k > list_limit && filters.top_p < 1.0F &&
         filters.top_p_follows_top_k();
}

// False if the draw is sure to be greedy, or a race among listed tokens.
LOTCAST_HD bool may_race_row(const Filters& filters, int list_limit) {
  return !filters.greedy() && !(lists(filters, list_limit) && filters.top_p_follows_top_k());
}

template <DrawableRow Row>
LOTCAST_HD Sieve make_sieve(Row& row, const Filters& filters) {
  assert(row.status() == Status::ok);
  Sieve sieve;
  if (filters.greedy()) {
    sieve.floor = row.best();
    return sieve;
  }
  Key top_k_floor = numerics::kEveryToken;
  List list;
  if (lists(filters, Row::kListLimit)) {
    list = row.top(filters.top_k);
    top_k_floor = list.keys[list.size - 1];
  } else if (total_needs_cut(filters, Row::kListLimit)) {
    assert(LocalRow<Row>);  // Such a row is gathered, not merged.
    if constexpr (LocalRow<Row>) {
      top_k_floor = row.first_floor(filters.top_k);
    }
  } else {
    sieve.open_k = filters.top_k;
  }
  const Key min_p_floor = filters.min_p_floor(row.max());
  sieve.floor = numerics::larger(top_k_floor, min_p_floor);
  sieve.open_p = filters.top_p < 1.0F;
  sieve.top_p_base =
      numerics::larger(filters.top_p_follows_top_k() ? top_k_floor : numerics::kEveryToken,
                       filters.top_p_follows_min_p() ? min_p_floor : numerics::kEveryToken);
  if (list.size != 0 && sieve.open_p && filters.top_p_follows_top_k()) {
    list = nucleus_of<typename Row::ListTeam>(filters, reaching(list, sieve.top_p_base));
    sieve.floor = numerics::larger(sieve.floor, list.keys[list.size - 1]);
    sieve.open_p = false;
  }
  if (list.size != 0 && !sieve.open_p) {
    sieve.list = reaching(list, sieve.floor);
  }
  return sieve;
}

// Closes a sieve's open tests, so that its floor alone decides.
template <DrawableRow Row>
LOTCAST_HD Sieve settled(Row& row, const Filters& filters, Sieve sieve) {
  if constexpr (LocalRow<Row>) {
    if (sieve.open_k != 0) {
      sieve.floor = numerics::larger(sieve.floor, row.first_floor(sieve.open_k));
      sieve.open_k = 0;
    }
    if (sieve.open_p) {
      const Cut cut = cut_by_mass(row, filters, sieve.top_p_base);
      sieve.known_mass = cut.token >= sieve.floor && filters.filters_judge_draw() ? cut.amount : 0;
      sieve.floor = numerics::larger(sieve.floor, cut.token);
      sieve.open_p = false;
    }
  }
  assert(!sieve.open());
  return sieve;
}

// For callers that need the whole kept set.
template <DrawableRow Row>
LOTCAST_HD Sieve settled_sieve(Row& row, const Filters& filters) {
  return settled(row, filters, make_sieve(row, filters));
}

}  // namespace lotcast::sampling
