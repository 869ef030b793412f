// A program's matrix by its nonzeros, and solves with A D A^T for a diagonal D.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace lotcast::balance {

using Vector = std::vector<double>;

class NormalEquations {
 public:
  struct Entry {
    int row, column;
    double value;
  };

  NormalEquations(const Vector& dense, int m, int n)
      : m_(m), lower_(size_t{1} * m * m), diagonal_(m) {
    for (int column = 0; column < n; ++column) {
      for (int row = 0; row < m; ++row) {
        if (const double value = dense[size_t{1} * row * n + column]; value != 0) {
          entries.push_back({row, column, value});
        }
      }
    }
  }

  // Adds factor * A x, or factor * A^T y.
  void add_product(double factor, const Vector& x, Vector& to) const {
    for (const Entry& entry : entries) {
      to[entry.row] += factor * entry.value * x[entry.column];
    }
  }
  void add_transposed(double factor, const Vector& y, Vector& to) const {
    for (const Entry& entry : entries) {
      to[entry.column] += factor * entry.value * y[entry.row];
    }
  }

  // Cholesky, in L D L^T form, with each column of L stored as a row.
  void factor(const Vector& d) {
    std::fill(lower_.begin(), lower_.end(), 0.0);
    for (size_t i = 0; i < entries.size(); ++i) {
      const double scaled = entries[i].value * d[entries[i].column];
      double* to = column(entries[i].row);
      for (size_t j = i; j < entries.size() && entries[j].column == entries[i].column; ++j) {
        to[entries[j].row] += scaled * entries[j].value;
      }
    }
    for (int k = 0; k < m_; ++k) {
      diagonal_[k] = column(k)[k];
    }
    for (int k = 0; k < m_; ++k) {
      const double* __restrict pivot_column = column(k);
      // A row that depends on earlier ones has no pivot. A tiny one lets the dual grow along it if
      // the row contradicts them, which is the proof of infeasibility.
      diagonal_[k] = std::max(pivot_column[k], diagonal_[k] > 0 ? 1e-14 * diagonal_[k] : 1e-14);
      for (int j = k + 1; j < m_; ++j) {
        const double multiple = pivot_column[j] / diagonal_[k];
        double* __restrict to = column(j);
        for (int i = j; i < m_; ++i) {
          to[i] -= multiple * pivot_column[i];
        }
      }
    }
  }

  void solve(Vector& y) {
    for (int k = 0; k < m_; ++k) {
      const double scaled = y[k] / diagonal_[k];
      const double* from = column(k);
      for (int i = k + 1; i < m_; ++i) {
        y[i] -= scaled * from[i];
      }
    }
    for (int k = m_ - 1; k >= 0; --k) {
      const double solved = y[k] /= diagonal_[k];
      for (int i = 0; i < k; ++i) {
        y[i] -= solved * column(i)[k];
      }
    }
  }

  std::vector<Entry> entries;  // By column, then by row.

 private:
  double* column(int k) { return lower_.data() + size_t{1} * k * m_; }

  int m_;
  Vector lower_, diagonal_;
};

}  // namespace lotcast::balance
