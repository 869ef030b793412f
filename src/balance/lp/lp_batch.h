// solve_lp's checked arguments, and the code that solves one program of the batch.
#pragma once

#include "arrays/output.h"
#include "balance/lp/interior_point.h"

namespace lotcast::balance {

struct LpBatch {
  View a;
  arrays::Matrix b, c;
  int64_t size;
  int64_t max_iterations;
  arrays::Output<double> x, objective;
  arrays::Output<LpStatus> status;

  LOTCAST_HD int m() const { return static_cast<int>(b.columns); }
  LOTCAST_HD int n() const { return static_cast<int>(c.columns); }

  // Calls use(column, value) for each entry of a row that is not 0.
  template <class Use>
  LOTCAST_HD static void each_nonzero(const arrays::Matrix& matrix, int64_t row, const Use& use) {
    const auto size = static_cast<int>(matrix.columns);
    const bool packed = matrix.dtype == DType::float64 && matrix.column_stride == 1;
    for (int first = 0; first < size; first += 8) {
      // Most entries are 0, so contiguous float64 rows are tested eight entries at a time.
      uint64_t bits = packed && first + 8 <= size ? 0 : 1;
      if (bits == 0) {
        for (int j = 0; j < 8; ++j) {
          bits |= numerics::bit_cast<uint64_t>(
              static_cast<const double*>(matrix.address(row, first))[j]);
        }
      }
      for (int j = first; bits != 0 && j < numerics::smaller(first + 8, size); ++j) {
        if (const double value = matrix.real(row, j); value != 0) {
          use(j, value);
        }
      }
    }
  }

  // Solves program `index` and writes its results. `finite` says whether all its entries are
  // finite; if not, its status is bad_input.
  template <class Team, class Factoriser>
  LOTCAST_HD void solve(int64_t index, bool finite, const LpArrays& arrays,
                        const Factoriser& factoriser) const {
    const arrays::Matrix matrix = arrays::matrix_at(a, index);
    InteriorPoint<Team, Factoriser> method(arrays, factoriser);
    int64_t iterations = max_iterations;
    LpStatus found = LpStatus::bad_input;
    // A ray along which the cost falls makes the program unbounded only if it is also feasible. A
    // second run, with zero cost, finds that out.
    for (int run = 0; finite && (run == 0 || (run == 1 && found == LpStatus::unbounded)); ++run) {
      found = method.run([&](int i, const auto& use) { each_nonzero(matrix, i, use); },
                         [&](int i) { return b.real(index, i); },
                         [&](int j) { return run == 0 ? c.real(index, j) : 0; }, iterations);
      found = run == 1 && found == LpStatus::optimal ? LpStatus::unbounded : found;
    }
    const bool solved = found == LpStatus::optimal;
    parallel::phase<Team>(
        n(), [&](int j) { x(index, j) = solved ? method.solution(j) : numerics::kNotANumber; });
    parallel::share_out<Team>(1, [&](int) {
      double cost = 0;
      for (int j = 0; j < n(); ++j) {
        cost += x(index, j) * c.real(index, j);
      }
      objective(index) = solved ? cost : numerics::kNotANumber;
      status(index) = found;
    });
  }
};

}  // namespace lotcast::balance
