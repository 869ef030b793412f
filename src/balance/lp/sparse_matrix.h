// A linear program's matrix in sparse form, stored both by rows and by columns.
#pragma once

#include <cmath>

#include "numerics/floats.h"
#include "parallel/arena.h"
#include "parallel/team.h"

namespace lotcast::balance {

// The rows of a matrix, or its columns.
struct Lines {
  struct Entry {
    double value;
    int32_t other;  // Its column if the lines are rows, and its row if they are columns.
    int32_t twin;   // If the lines are rows, its index among the entries by column.
  };

  int count;
  int32_t* first = nullptr;  // Line i has entries [first[i], first[i + 1]).
  Entry* entries = nullptr;

  struct Sum {
    double value = 0;
    double size = 0;  // The sum of the terms' magnitudes.

    LOTCAST_HD void add(double term) {
      value += term;
      size += std::abs(term);
    }
  };

  LOTCAST_HD int32_t size(int line) const { return first[line + 1] - first[line]; }

  // The dot product of a line and a vector.
  LOTCAST_HD Sum times(int line, const double* by) const {
    Sum sum;
    for (int32_t at = first[line]; at < first[line + 1]; ++at) {
      sum.add(entries[at].value * by[entries[at].other]);
    }
    return sum;
  }
};

// Each entry is listed by row and by column, so that one worker makes each sum, in order.
struct SparseMatrix {
  int m, n;
  Lines by_row = {m}, by_column = {n};

  // The small arrays that are used most go in `near`, and the entries in `far`, so that a GPU can
  // keep the former in faster memory.
  LOTCAST_HD SparseMatrix(int m, int n, int64_t nonzeros, parallel::Arena& near,
                          parallel::Arena& far)
      : m(m), n(n) {
    near.take(by_row.first, m + 1);
    near.take(by_column.first, n + 2);
    far.take_each(nonzeros, by_row.entries, by_column.entries);
  }
};

// The operations on a SparseMatrix that a team runs together.
template <class Team>
class TeamMatrix : public SparseMatrix {
 public:
  LOTCAST_HD explicit TeamMatrix(const SparseMatrix& arrays) : SparseMatrix(arrays) {}

  // Fills both lists. each_nonzero(row, use) must call use(column, value) for the row's nonzeros.
  template <class Nonzeros>
  LOTCAST_HD void read(const Nonzeros& each_nonzero) const {
    parallel::phase<Team>(n + 2, [&](int j) { by_column.first[j] = 0; });
    parallel::share_out<Team>(m, [&](int i) {
      parallel::checkpoint<Team>(n);
      int32_t count = 0;
      each_nonzero(i, [&](int, double) { ++count; });
      by_row.first[i + 1] = count;
    });
    accumulate(by_row.first, m);
    parallel::phase<Team>(m, [&](int i) {
      parallel::checkpoint<Team>(n);
      Lines::Entry* entry = by_row.entries + by_row.first[i];
      each_nonzero(i, [&](int column, double value) { *entry++ = {value, column, 0}; });
    });
    // This is a counting sort by column. Rows are taken one at a time, so no two workers touch the
    // same column. first[j + 1] is column j's write cursor, and ends as the start of column j + 1.
    each_row_in_turn([&](int, Lines::Entry& entry) { ++by_column.first[entry.other + 2]; });
    accumulate(by_column.first + 1, n);
    each_row_in_turn([&](int i, Lines::Entry& entry) {
      entry.twin = by_column.first[entry.other + 1]++;
      by_column.entries[entry.twin] = {entry.value, i, 0};
    });
  }

  // The largest magnitude in each of the rows, or of the columns.
  LOTCAST_HD static void find_largest(const Lines& lines, double* largest) {
    parallel::phase<Team>(lines.count, [&](int line) {
      parallel::checkpoint<Team>(lines.size(line));
      double most = 0;
      for (int32_t at = lines.first[line]; at < lines.first[line + 1]; ++at) {
        most = numerics::larger(most, std::abs(lines.entries[at].value));
      }
      largest[line] = most;
    });
  }

  LOTCAST_HD void scale(const double* of_rows, const double* of_columns) const {
    parallel::phase<Team>(m, [&](int i) {
      parallel::checkpoint<Team>(by_row.size(i));
      for (int32_t at = by_row.first[i]; at < by_row.first[i + 1]; ++at) {
        Lines::Entry& entry = by_row.entries[at];
        by_column.entries[entry.twin].value = entry.value *= of_rows[i] * of_columns[entry.other];
      }
    });
  }

 private:
  LOTCAST_HD static void accumulate(int32_t* first, int size) {
    parallel::phase<Team>(1, [&](int) {
      first[0] = 0;
      for (int i = 0; i < size; ++i) {
        first[i + 1] += first[i];
      }
    });
  }

  template <class Use>
  LOTCAST_HD void each_row_in_turn(const Use& use) const {
    for (int i = 0; i < m; ++i) {
      parallel::checkpoint<Team>(by_row.size(i));
      parallel::phase<Team>(by_row.size(i),
                            [&](int32_t k) { use(i, by_row.entries[by_row.first[i] + k]); });
    }
  }
};

}  // namespace lotcast::balance
