// A program's matrix by its nonzeros, and solves with A D A^T for a diagonal D.
#pragma once

#include "check/matrix.h"
#include "rules/arena.h"
#include "rules/team.h"
#include "solve/cholesky.h"

namespace lotcast::solve {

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
  Cholesky factors;
  double* rows;  // Room for a right-hand side, padded as the factors are.

  // The arrays that are used most go in `near`.
  LOTCAST_SHARED SparseMatrix(int m, int n, int64_t nonzeros, rules::Arena& near, rules::Arena& far)
      : m(m), n(n), factors{m, (m + 7) / 8 * 8, nullptr, nullptr, nullptr} {
    near.take(row_first, m + 1);
    near.take(column_first, n + 2);
    near.take(factors.lower, factors.stride * m);
    near.take(factors.upper, factors.stride * m);
    near.take(factors.inverse, m);
    near.take(rows, factors.stride);
    far.take(by_row, nonzeros);
    far.take(by_column, nonzeros);
  }
};

template <class Team, class Factoriser>
class NormalEquations : public SparseMatrix {
 public:
  LOTCAST_SHARED NormalEquations(const SparseMatrix& arrays, const Factoriser& factoriser)
      : SparseMatrix(arrays), factoriser_(factoriser) {}

  // From a dense matrix of rows that `each_nonzero(row, use(column, value))` goes through.
  template <class Nonzeros>
  LOTCAST_SHARED void read(const Nonzeros& each_nonzero) const {
    rules::step<Team>(factors.stride * m, [&](int64_t i) { factors.upper[i] = 0; });
    rules::share_out<Team>(factors.stride, [&](int64_t i) { rows[i] = 0; });
    rules::share_out<Team>(n + 2, [&](int j) { column_first[j] = 0; });
    rules::share_out<Team>(m, [&](int i) {
      int32_t count = 0;
      each_nonzero(i, [&](int, double) { ++count; });
      row_first[i + 1] = count;
    });
    accumulate(row_first, m);
    rules::step<Team>(m, [&](int i) {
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

  // Sets rows[i] and columns[j] to the largest size in each.
  LOTCAST_SHARED void find_largest(double* of_rows, double* of_columns) const {
    const auto largest = [](const Entry* entry, const Entry* end) {
      double most = 0;
      for (; entry != end; ++entry) {
        most = rules::larger(most, rules::larger(entry->value, -entry->value));
      }
      return most;
    };
    rules::step<Team>(
        m, [&](int i) { of_rows[i] = largest(by_row + row_first[i], by_row + row_first[i + 1]); });
    rules::step<Team>(n, [&](int j) {
      of_columns[j] = largest(by_column + column_first[j], by_column + column_first[j + 1]);
    });
  }

  LOTCAST_SHARED void scale(const double* of_rows, const double* of_columns) const {
    rules::step<Team>(m, [&](int i) {
      for (Entry* entry = by_row + row_first[i]; entry != by_row + row_first[i + 1]; ++entry) {
        by_column[entry->twin].value = entry->value *= of_rows[i] * of_columns[entry->other];
      }
    });
  }

  // Row i of A x, and column j of A^T y.
  LOTCAST_SHARED double times(int i, const double* x) const {
    return sum(by_row + row_first[i], by_row + row_first[i + 1], x);
  }
  LOTCAST_SHARED double transposed_times(int j, const double* y) const {
    return sum(by_column + column_first[j], by_column + column_first[j + 1], y);
  }

  // Rows that depend on earlier ones, to within `least_pivot`, are left out of later solves.
  LOTCAST_SHARED void factor(const double* d, double least_pivot) const {
    rules::step<Team>(factors.stride * m, [lower = factors.lower](int64_t i) { lower[i] = 0; });
    rules::step<Team>(m, [&](int i) {
      double* to = factors.lower + i * factors.stride;
      for (const Entry* entry = by_row + row_first[i]; entry != by_row + row_first[i + 1];
           ++entry) {
        const double scaled = entry->value * d[entry->other];
        for (int32_t k = entry->twin, end = column_first[entry->other + 1]; k < end; ++k) {
          to[by_column[k].other] += scaled * by_column[k].value;
        }
      }
    });
    factoriser_.factor(factors, least_pivot);
  }

  // In `rows`.
  LOTCAST_SHARED void solve() const { factoriser_.solve(factors, rows); }

 private:
  LOTCAST_SHARED static double sum(const Entry* entry, const Entry* end, const double* by) {
    double total = 0;
    for (; entry != end; ++entry) {
      total += entry->value * by[entry->other];
    }
    return total;
  }

  LOTCAST_SHARED static void accumulate(int32_t* first, int size) {
    rules::step<Team>(1, [&](int) {
      first[0] = 0;
      for (int i = 0; i < size; ++i) {
        first[i + 1] += first[i];
      }
    });
  }

  template <class Use>
  LOTCAST_SHARED void each_row_in_turn(const Use& use) const {
    for (int i = 0; i < m; ++i) {
      rules::step<Team>(row_first[i + 1] - row_first[i],
                        [&](int32_t k) { use(i, by_row[row_first[i] + k]); });
    }
  }

  Factoriser factoriser_;
};

}  // namespace lotcast::solve
