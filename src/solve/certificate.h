// Checks the evidence for a status entry by entry. Norms will not do: beside one entry of 1e10, a
// row that misses by 1 looks solved. Each sum is judged against the sizes of its own terms, so a
// status holds for a program whose every entry is within a tiny share of the given one.
#pragma once

#include <cmath>

#include "solve/sparse_matrix.h"

namespace lotcast::solve {

// The rows of a matrix, or its columns.
struct Lines {
  int count;
  const int32_t* first;
  const SparseMatrix::Entry* entries;

  struct Sum {
    double value = 0;
    double size = 0;  // Of the terms.

    LOTCAST_SHARED void add(double term) {
      value += term;
      size += std::abs(term);
    }
  };

  LOTCAST_SHARED Sum times(int line, const double* by) const {
    Sum sum;
    for (int32_t at = first[line]; at < first[line + 1]; ++at) {
      sum.add(entries[at].value * by[entries[at].other]);
    }
    return sum;
  }
};

// clang-format off
LOTCAST_SHARED Lines rows_of(const SparseMatrix& a) { return {a.m, a.row_first, a.by_row}; }
LOTCAST_SHARED Lines columns_of(const SparseMatrix& a) { return {a.n, a.column_first, a.by_column}; }
// clang-format on

// What rounding may leave of a sum that is 0, as a share of its terms.
inline constexpr double kCancellation = 1e-12;

// The smallest size that is not 0, or 1 if all are.
LOTCAST_SHARED double smallest_size(const double* values, int count) {
  double least = 1;
  for (int i = 0; i < count; ++i) {
    least = values[i] != 0 ? rules::smaller(least, std::abs(values[i])) : least;
  }
  return least;
}

// Whether `ray` proves that there is no solution: sign * (gains . ray) > 0, while its product with
// each of `lines` is at most 0, or is 0 if `exact`. `across` are the other lines of that matrix.
//
// An iterate has noise where the true ray has zeros. So entries that break a line are dropped,
// until none does or no gain is left. This changes `ray`, and `excess` is room for a number per
// line.
template <class Team>
LOTCAST_SHARED bool proves(double* ray, const double* gains, double sign, const Lines& lines,
                           const Lines& across, bool exact, double* excess) {
  while (true) {
    Lines::Sum gain;
    for (int i = 0; i < across.count; ++i) {
      gain.add(sign * gains[i] * ray[i]);
    }
    if (!(gain.value > 100 * kCancellation * gain.size)) {
      return false;
    }
    rules::checkpoint<Team>(lines.first[lines.count]);
    rules::step<Team>(lines.count, [&](int line) {
      const Lines::Sum sum = lines.times(line, ray);
      const bool holds = (exact ? std::abs(sum.value) : sum.value) <= kCancellation * sum.size;
      excess[line] = holds ? 0 : sum.value;
    });
    bool holds = true;
    for (int line = 0; line < lines.count; ++line) {
      holds = holds && excess[line] == 0;
    }
    if (holds) {
      return true;
    }
    rules::step<Team>(across.count, [&](int i) {
      for (int32_t at = across.first[i]; at < across.first[i + 1]; ++at) {
        const SparseMatrix::Entry entry = across.entries[at];
        const bool innocent =
            excess[entry.other] == 0 || (entry.value * ray[i] > 0) != (excess[entry.other] > 0);
        ray[i] = innocent && rules::is_finite(excess[entry.other]) ? ray[i] : 0;
      }
    });
  }
}

}  // namespace lotcast::solve
