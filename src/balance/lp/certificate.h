// Checks the evidence for a status entry by entry. Norms will not do: beside one entry of 1e10, a
// row that misses by 1 looks solved. Each sum is judged against the sizes of its own terms, so a
// status holds for a program whose every entry is within a tiny share of the given one.
#pragma once

#include <cmath>

#include "balance/lp/sparse_matrix.h"

namespace lotcast::balance {

// What rounding may leave of a sum that is 0, as a share of its terms.
inline constexpr double kCancellation = 1e-12;

// The smallest size that is not 0, or 1 if all are.
LOTCAST_HD double smallest_size(const double* values, int count) {
  double least = 1;
  for (int i = 0; i < count; ++i) {
    least = values[i] != 0 ? numerics::smaller(least, std::abs(values[i])) : least;
  }
  return least;
}

// An iterate has noise where the true vector has zeros, and a line with no right-hand side is then
// all noise. So this drops the entries of `vector` that break such lines, until none is broken.
// broken(line, its sum) says which are. `across` are the matrix's other lines, and `excess` is room
// for a number per line.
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
    // Dropping entries cannot mend a matrix whose scaling overflowed. NaN proves nothing.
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
