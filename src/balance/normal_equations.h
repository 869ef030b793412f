// A program's matrix by its nonzeros, and solves with A D A^T for a diagonal D.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "device/state.h"

namespace lotcast::balance {

using Vector = std::vector<double>;

class NormalEquations {
 public:
  struct Entry {
    int row, column;
    double value;
  };

  NormalEquations(const Vector& dense, int m, int n)
      : m_(m),
        stride_((m + 7) / 8 * 8),
        lower_(stride_ * m),
        upper_(lower_),
        inverse_(m),
        padded_(stride_) {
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
    for (auto entry = entries.begin(); entry != entries.end();) {
      const int column = entry->column;
      double sum = 0;
      for (; entry != entries.end() && entry->column == column; ++entry) {
        sum += entry->value * y[entry->row];
      }
      to[column] += factor * sum;
    }
  }

  // Rows that depend on earlier ones, to within `least_pivot`, are left out of later solves.
  void factor(const Vector& d, double least_pivot) {
    std::fill(lower_.begin(), lower_.end(), 0.0);
    for (size_t i = 0; i < entries.size(); ++i) {
      const double scaled = entries[i].value * d[entries[i].column];
      double* to = lower_.data() + entries[i].row * stride_;
      for (size_t j = i; j < entries.size() && entries[j].column == entries[i].column; ++j) {
        to[entries[j].row] += scaled * entries[j].value;
      }
    }
    kernels_.factor_cholesky(factors(), least_pivot);
  }

  void solve(Vector& y) {
    std::copy(y.begin(), y.end(), padded_.begin());
    kernels_.solve_cholesky(factors(), padded_.data());
    std::copy_n(padded_.begin(), m_, y.begin());
  }

  std::vector<Entry> entries;  // By column, then by row.

 private:
  cpu::Cholesky factors() { return {m_, stride_, lower_.data(), upper_.data(), inverse_.data()}; }

  const cpu::Kernels& kernels_ = device::default_kernels();
  int m_;
  int64_t stride_;
  Vector lower_, upper_, inverse_, padded_;
};

}  // namespace lotcast::balance
