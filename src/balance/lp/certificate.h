// Checks the certificate for an LP's status entry by entry. Norms are not enough: beside one entry
// of 1e10, a row that misses by 1 looks solved. Each sum is judged against the magnitudes of its
// own terms, so the status is true of some program whose entries are all very near the given ones.
#pragma once

#include <cmath>

#include "balance/lp/sparse_matrix.h"

namespace lotcast::balance {

// How far rounding may take a sum from a true 0, as a fraction of the sum of its terms' magnitudes.
inline constexpr double kCancellation = 1e-12;

// The smallest magnitude that is not 0, but at most 1.
LOTCAST_HD double smallest_size(const double* values, int count) {
  double least = 1;
  for (int i = 0; i < count; ++i) {
    least = values[i] != 0 ? numerics::smaller(least, std::abs(values[i])) : least;
  }
  return least;
}

// An iterate has tiny values where the true vector has zeros, so the sum along a line (a row or a
// column) whose right-hand side is 0 may be all noise. This zeroes the entries of `vector` that
// push such a line the wrong way, until broken(line, its sum) is false for every line. `across` is
// the transpose of `lines`, and `excess` is scratch with an entry per line.
template <class Team, class Broken>
LOTCAST_HD void drop_noise(double* vector, const Lines& lines, const Lines& across, double* excess,
                           const Broken& broken) {
  while (true) {
    parallel::checkpoint<Team>(lines.first[lines.count]);
    parallel::phase<Team>(lines.count, [&](int line) {
      const Lines::Sum sum = lines.times(line, vector);
      excess[line] = broken(line, sum) ? sum.value : 0;
    });
    bool clean = true;
    bool finite = true;
    for (int line = 0; line < lines.count; ++line) {
      clean = clean && excess[line] == 0;
      finite = finite && numerics::is_finite(excess[line]);
    }
    if (clean) {
      return;
    }
    // Dropping entries cannot mend a matrix whose scaling overflowed. A vector of NaN fails every
    // later check, so no status is claimed.
    if (!finite) {
      parallel::phase<Team>(across.count, [&](int i) { vector[i] = numerics::kNotANumber; });
      return;
    }
    parallel::phase<Team>(across.count, [&](int i) {
      for (int32_t at = across.first[i]; at < across.first[i + 1]; ++at) {
        const Lines::Entry entry = across.entries[at];
        const double over = excess[entry.other];
        const bool innocent = over == 0 || (entry.value * vector[i] > 0) != (over > 0);
        vector[i] = innocent ? vector[i] : 0;
      }
    });
  }
}

LOTCAST_HD Lines::Sum product(const double* u, const double* v, int size) {
  Lines::Sum sum;
  for (int i = 0; i < size; ++i) {
    sum.add(u[i] * v[i]);
  }
  return sum;
}

}  // namespace lotcast::balance
