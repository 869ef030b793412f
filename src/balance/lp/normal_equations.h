// Solves the normal equations of the interior-point method: A D A^T y = r, for a diagonal D.
//
// One dense column of A would fill that whole matrix. So a few are left out of the factors, and
// each comes back as a factor of its own (Goldfarb and Scheinberg's product form, 2004):
// L E L^T + d a a^T = L M F M^T L^T, where p = L^-1 a, and M has p[i] * beta[j] below its diagonal.
#pragma once

#include "balance/lp/cholesky.h"
#include "balance/lp/sparse_matrix.h"

namespace lotcast::balance {

inline constexpr int kMostDenseColumns = 3;

// The working arrays of NormalEquations. `p` and `beta` hold one vector for each dense column.
struct NormalArrays {
  Cholesky factors;
  double* rows;  // Room for a right-hand side. It and each p are padded as the factors are.
  double* diagonal;
  double* p;
  double* beta;

  LOTCAST_HD NormalArrays(int m, parallel::Arena& arena)
      : factors{m, (m + 7) / 8 * 8, nullptr, nullptr, nullptr} {
    arena.take_each(factors.stride * m, factors.lower, factors.upper);
    arena.take_each(factors.stride, factors.inverse, rows, diagonal);
    arena.take_each(factors.stride * kMostDenseColumns, p, beta);
  }
};

template <class Team, class Factoriser>
class NormalEquations : public TeamMatrix<Team>, public NormalArrays {
 public:
  LOTCAST_HD NormalEquations(const SparseMatrix& matrix, const NormalArrays& arrays,
                             const Factoriser& factoriser)
      : TeamMatrix<Team>(matrix), NormalArrays(arrays), factoriser_(factoriser) {}

  template <class Nonzeros>
  LOTCAST_HD void read(const Nonzeros& each_nonzero) {
    TeamMatrix<Team>::read(each_nonzero);
    clear(factors.upper, factors.stride * this->m);
    clear(rows, factors.stride);
    dense_size_ = this->m / 3;
    dense_count_ = 0;
    for (int j = 0; j < this->n; ++j) {
      dense_count_ += is_dense(j) ? 1 : 0;
    }
    // No column is set aside if too many are dense, or if there are so few rows that factoring the
    // filled matrix is faster.
    if (dense_count_ > kMostDenseColumns || this->m < 80) {
      dense_size_ = this->m + 1;
      dense_count_ = 0;
    }
  }

  // Rows that depend on earlier ones, to within `least_pivot`, are left out of later solves.
  LOTCAST_HD void factor(const double* d, double least_pivot) const {
    const SparseMatrix& a = *this;
    clear(factors.lower, factors.stride * a.m);
    parallel::phase<Team>(a.m, [&](int i) {
      double* to = factors.lower + i * factors.stride;
      parallel::checkpoint<Team>(int64_t{a.m} * (a.by_row.size(i)));
      for (int32_t at = a.by_row.first[i]; at < a.by_row.first[i + 1]; ++at) {
        const Lines::Entry entry = a.by_row.entries[at];
        const double scaled = entry.value * d[entry.other];
        for (int32_t k = entry.twin,
                     end = is_dense(entry.other) ? 0 : a.by_column.first[entry.other + 1];
             k < end; ++k) {
          to[a.by_column.entries[k].other] += scaled * a.by_column.entries[k].value;
        }
      }
      diagonal[i] = to[i];
    });
    factoriser_.factor(factors, least_pivot);
    for (int j = 0, added = 0; added < dense_count_; ++j) {
      if (is_dense(j)) {
        add_column(j, added++, d[j], least_pivot);
      }
    }
  }

  // Replaces the right-hand side in `rows` with the solution.
  LOTCAST_HD void solve() const {
    forward(rows, dense_count_);
    parallel::phase<Team>(this->m, [&](int i) { rows[i] *= factors.inverse[i]; });
    for (int dense = dense_count_ - 1; dense >= 0; --dense) {
      sweep(rows, beta + dense * factors.stride, p + dense * factors.stride, this->m - 1, -1);
    }
    factoriser_.backward(factors, rows);
  }

 private:
  LOTCAST_HD bool is_dense(int j) const { return this->by_column.size(j) >= dense_size_; }

  LOTCAST_HD static void clear(double* values, int64_t size) {
    parallel::phase<Team>(size, [values](int64_t i) { values[i] = 0; });
  }

  // Solves with one M, or with its transpose.
  LOTCAST_HD void sweep(double* y, const double* left, const double* right, int first,
                        int direction) const {
    parallel::phase<Team>(1, [&, m = this->m](int) {
      double sum = 0;
      for (int i = first; i >= 0 && i < m; i += direction) {
        y[i] -= left[i] * sum;
        sum += right[i] * y[i];
      }
    });
  }

  LOTCAST_HD void forward(double* y, int dense_columns) const {
    factoriser_.forward(factors, y);
    for (int dense = 0; dense < dense_columns; ++dense) {
      sweep(y, p + dense * factors.stride, beta + dense * factors.stride, 0, 1);
    }
  }

  // Adds column j of A, times `weight`, to the factors as dense column number `index`.
  LOTCAST_HD void add_column(int j, int index, double weight, double least_pivot) const {
    double* column = p + index * factors.stride;
    const int32_t first = this->by_column.first[j];
    clear(column, factors.stride);
    parallel::phase<Team>(this->by_column.size(j), [&](int32_t k) {
      const Lines::Entry entry = this->by_column.entries[first + k];
      column[entry.other] = entry.value;
      diagonal[entry.other] += weight * entry.value * entry.value;
    });
    forward(column, index);
    parallel::phase<Team>(1, [&](int) {
      for (int i = 0; i < this->m; ++i) {
        const double before = factors.inverse[i] > 0 ? 1 / factors.inverse[i] : 0;
        const double pivot = before + weight * column[i] * column[i];
        const double inverse = factors.inverse[i] =
            pivot > least_pivot * diagonal[i] ? 1 / pivot : 0;
        beta[index * factors.stride + i] = weight * column[i] * inverse;
        weight *= inverse > 0 ? before * inverse : 1;
      }
    });
  }

  Factoriser factoriser_;
  int dense_size_ = 0;  // A column with at least this many entries is dense.
  int dense_count_ = 0;
};

}  // namespace lotcast::balance
