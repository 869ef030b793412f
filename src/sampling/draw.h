// Draws a row's token.
#pragma once

#include "sampling/nucleus.h"
#include "sampling/sieve.h"

namespace lotcast::sampling {

// When the race's winner fails an open test, so does every token ranked after it, and the race is
// run again among those before it. This walks the "front", the tokens that no other beats in both
// rank and score, and takes about 1 + ln(1 / kept mass) steps. No cut is ever located.
template <DrawableRow Row>
LOTCAST_HD Key draw(Row& row, const Filters& filters, const Sieve& sieve,
                    const numerics::Noise& noise) {
  if (is_best(row, sieve.floor)) {
    return sieve.floor;
  }
  const Scale scale = filters.draw_scale(row.max());
  if (sieve.list.size != 0) {
    return row.race(scale, noise, sieve.list);
  }
  NucleusTest<Row> top_p(row, filters, sieve.top_p_base);
  Key winner = row.race(scale, noise, sieve.floor);
  while (sieve.open() && !is_best(row, winner) &&
         ((sieve.open_k != 0 && row.count(winner + 1) >= sieve.open_k) ||
          (sieve.open_p && !top_p.keeps(winner)))) {
    winner = row.race(scale, noise, winner + 1);
  }
  return winner;
}

}  // namespace lotcast::sampling
