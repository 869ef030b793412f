// A program's matrix by its nonzeros.
#pragma once

#include "parallel/arena.h"
#include "parallel/team.h"

namespace lotcast::balance {

// Each entry is listed by row and by column, so that one worker makes each sum, in order.
struct SparseMatrix {
  struct Entry {
    double value;
    int32_t other;  // Its column in the list by rows, and its row in the list by columns.
    int32_t twin;   // In the list by rows, its place in the other.
  };

  int m, n;
  int32_t* row_first;
  int32_t* column_first;
  Entry* by_row;
  Entry* by_column;

  // The arrays that are used most go in `near`.
  LOTCAST_HD SparseMatrix(int m, int n, int64_t nonzeros, parallel::Arena& near,
                          parallel::Arena& far)
      : m(m), n(n) {
    near.take(row_first, m + 1);
    near.take(column_first, n + 2);
    far.take(by_row, nonzeros);
    far.take(by_column, nonzeros);
  }
};

template <class Team>
class TeamMatrix : public SparseMatrix {
 public:
  LOTCAST_HD explicit TeamMatrix(const SparseMatrix& arrays) : SparseMatrix(arrays) {}

  // From a dense matrix of rows that `each_nonzero(row, use(column, value))` goes through.
  template <class Nonzeros>
  LOTCAST_HD void read(const Nonzeros& each_nonzero) const {
    parallel::phase<Team>(n + 2, [&](int j) { column_first[j] = 0; });
    parallel::share_out<Team>(m, [&](int i) {
      parallel::checkpoint<Team>(n);
      int32_t count = 0;
      each_nonzero(i, [&](int, double) { ++count; });
      row_first[i + 1] = count;
    });
    accumulate(row_first, m);
    parallel::phase<Team>(m, [&](int i) {
      parallel::checkpoint<Team>(n);
      Entry* entry = by_row + row_first[i];
      each_nonzero(i, [&](int column, double value) { *entry++ = {value, column, 0}; });
    });
    // A row at a time, no two workers meet in a column. Each column's start moves up as it fills.
    each_row_in_turn([&](int, Entry& entry) { ++column_first[entry.other + 2]; });
    accumulate(column_first + 1, n);
    each_row_in_turn([&](int i, Entry& entry) {
      entry.twin = column_first[entry.other + 1]++;
      by_column[entry.twin] = {entry.value, i, 0};
    });
  }

  // The largest size in each row and in each column.
  LOTCAST_HD void find_largest(double* of_rows, double* of_columns) const {
    const auto largest = [](const Entry* entry, const Entry* end) {
      parallel::checkpoint<Team>(end - entry);
      double most = 0;
      for (; entry != end; ++entry) {
        most = numerics::larger(most, numerics::larger(entry->value, -entry->value));
      }
      return most;
    };
    parallel::phase<Team>(
        m, [&](int i) { of_rows[i] = largest(by_row + row_first[i], by_row + row_first[i + 1]); });
    parallel::phase<Team>(n, [&](int j) {
      of_columns[j] = largest(by_column + column_first[j], by_column + column_first[j + 1]);
    });
  }

  LOTCAST_HD void scale(const double* of_rows, const double* of_columns) const {
    parallel::phase<Team>(m, [&](int i) {
      parallel::checkpoint<Team>(row_first[i + 1] - row_first[i]);
      for (Entry* entry = by_row + row_first[i]; entry != by_row + row_first[i + 1]; ++entry) {
        by_column[entry->twin].value = entry->value *= of_rows[i] * of_columns[entry->other];
      }
    });
  }

  // Row i of A x, and column j of A^T y.
  LOTCAST_HD double times(int i, const double* x) const {
    return sum(by_row + row_first[i], by_row + row_first[i + 1], x);
  }
  LOTCAST_HD double transposed_times(int j, const double* y) const {
    return sum(by_column + column_first[j], by_column + column_first[j + 1], y);
  }

 private:
  LOTCAST_HD static double sum(const Entry* entry, const Entry* end, const double* by) {
    double total = 0;
    for (; entry != end; ++entry) {
      total += entry->value * by[entry->other];
    }
    return total;
  }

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
      parallel::checkpoint<Team>(row_first[i + 1] - row_first[i]);
      parallel::phase<Team>(row_first[i + 1] - row_first[i],
                            [&](int32_t k) { use(i, by_row[row_first[i] + k]); });
    }
  }
};

}  // namespace lotcast::balance
