// Mehrotra's predictor-corrector method on the homogeneous self-dual form (Xu, Hung and Ye, 1996),
// whose iterates tend either to a solution or to a proof that there is none.
//
// A team shares each loop over a vector. Every worker computes each scalar for itself, in the same
// order, so all of them take the same branches.
#pragma once

#include <cmath>

#include "balance/lp/certificate.h"
#include "balance/lp/normal_equations.h"
#include "lotcast/balance.h"

namespace lotcast::balance {

// A point of the homogeneous form, or a step from one: x is primal, y is dual, and z is the dual
// slack. The solution is x / tau.
struct Point {
  double *x, *y, *z;
  double tau = 1;
  double kappa = 1;
};

// The solver's working arrays. `at` is the iterate, `primal` and `dual` are its residuals, and `d`
// is x / z. `along_x` and `along_y` are how a step's x and y change with its tau.
struct LpArrays {
  SparseMatrix matrix;
  NormalArrays normal;
  Point at, step;
  double *b, *primal, *along_y, *wanted;     // Per row.
  double *c, *dual, *along_x, *x_scale, *d;  // Per column.

  LOTCAST_HD LpArrays(int m, int n, int64_t nonzeros, parallel::Arena& near, parallel::Arena& far)
      : matrix(m, n, nonzeros, near, far), normal(m, near) {
    near.take_each(m, at.y, step.y, b, primal, along_y, wanted);
    near.take_each(n, at.x, at.z, step.x, step.z, c, dual, along_x, x_scale, d);
  }
};

template <class Team, class Factoriser>
class InteriorPoint : LpArrays {
 public:
  LOTCAST_HD InteriorPoint(const LpArrays& arrays, const Factoriser& factoriser)
      : LpArrays(arrays), a_(arrays.matrix, arrays.normal, factoriser) {}

  // Solves the program whose b[i] is right(i) and c[j] is cost(j), and subtracts the steps taken
  // from `iterations`. "Unbounded" here means only that the dual is infeasible.
  template <class Nonzeros, class Right, class Cost>
  LOTCAST_HD LpStatus run(const Nonzeros& each_nonzero, const Right& right, const Cost& cost,
                          int64_t& iterations) {
    a_.read(each_nonzero);
    each_row([&](int i) {
      b[i] = right(i);
      at.y[i] = 0;
    });
    each_column([&](int j) {
      c[j] = cost(j);
      at.x[j] = at.z[j] = x_scale[j] = d[j] = 1;
    });
    at.tau = at.kappa = 1;
    refines_ = true;
    equilibrate();
    if (rows_contradict()) {
      return LpStatus::infeasible;
    }
    for (;; --iterations) {
      parallel::checkpoint<Team>(100 * (a_.m + a_.n + int64_t{a_.by_row.first[a_.m]}));
      const LpStatus status = judge();
      if (status != LpStatus::limit_reached || iterations == 0) {
        return status;
      }
      advance();
    }
  }

  LOTCAST_HD double solution(int j) const { return step.x[j] / at.tau * x_scale[j]; }

 private:
  static constexpr double kTolerance = 1e-9;  // For norms.
  static constexpr double kLoose = 1e-7;      // For single entries.

  // clang-format off
  template <class Body>
  LOTCAST_HD void each_row(const Body& body) const { parallel::phase<Team>(a_.m, body); }
  template <class Body>
  LOTCAST_HD void each_column(const Body& body) const { parallel::phase<Team>(a_.n, body); }
  // clang-format on

  // Keeps four partial sums, so that each addition need not wait for the one before.
  LOTCAST_HD static double dot(const double* u, const double* v, int size) {
    double sums[4] = {};
    int i = 0;
    for (; i + 4 <= size; i += 4) {
      for (int lane = 0; lane < 4; ++lane) {
        sums[lane] += u[i + lane] * v[i + lane];
      }
    }
    for (; i < size; ++i) {
      sums[0] += u[i] * v[i];
    }
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
  }

  // The largest magnitude, or NaN if any value is NaN, whose bits compare above every number's.
  LOTCAST_HD static double largest(const double* values, int size) {
    int64_t most = 0;
    for (int i = 0; i < size; ++i) {
      most = numerics::larger(most, numerics::bit_cast<int64_t>(values[i]) & INT64_MAX);
    }
    return numerics::bit_cast<double>(most);
  }

  // Brings each row and column of A, and b and c, to a largest entry near 1.
  LOTCAST_HD void equilibrate() {
    const auto factor = [](double size) { return size > 0 ? 1 / std::sqrt(size) : 1; };
    for (int pass = 0; pass < 4; ++pass) {
      a_.find_largest(a_.by_row, primal);
      a_.find_largest(a_.by_column, dual);
      each_row([&](int i) { b[i] *= primal[i] = factor(primal[i]); });
      each_column([&](int j) {
        c[j] *= dual[j] = factor(dual[j]);
        x_scale[j] *= dual[j];
      });
      a_.scale(primal, dual);
    }
    const double b_size = largest(b, a_.m) > 0 ? largest(b, a_.m) : 1;
    const double c_size = largest(c, a_.n) > 0 ? largest(c, a_.n) : 1;
    each_row([&](int i) { b[i] /= b_size; });
    each_column([&](int j) {
      x_scale[j] *= b_size;
      c[j] /= c_size;
    });
    least_b_ = smallest_size(b, a_.m);
    least_c_ = smallest_size(c, a_.n);
    least_cost_ = numerics::smaller(least_b_ * least_c_, 1 / b_size / c_size);
  }

  // The steps leave out dependent rows, so they would never notice one that contradicts the rest.
  // This looks for the proof: a y with A^T y = 0 and b.y > 0.
  LOTCAST_HD bool rows_contradict() {
    double* x = step.x;
    double* y = step.y;
    double* missed = primal;
    a_.factor(d, 1e-12);
    each_column([&](int j) { x[j] = 0; });
    each_row([&](int i) { y[i] = b[i]; });
    solve_reduced(x, y);
    each_row([&](int i) {
      missed[i] = b[i] - a_.by_row.times(i, x).value;
      y[i] = 0;
    });
    if (largest(missed, a_.m) <= kTolerance * least_b_) {
      return false;
    }
    each_column([&](int j) { x[j] = -a_.by_column.times(j, missed).value; });
    solve_reduced(x, y);
    each_row([&](int i) { y[i] += missed[i]; });
    return proves_infeasible(y);
  }

  // These two copy a vector into `step`, and apply drop_noise there. A y must keep A^T y <= 0, and
  // an x must keep A x = 0. That applies to every line if the vector is a ray (a certificate of
  // infeasibility or unboundedness), and otherwise to the lines whose right-hand side is 0.
  LOTCAST_HD void clean_y(const double* y, bool is_ray) {
    each_row([&](int i) { step.y[i] = y[i]; });
    drop_noise<Team>(step.y, a_.by_column, a_.by_row, step.z, [&](int j, Lines::Sum sum) {
      return (is_ray || c[j] == 0) && !(sum.value <= (is_ray ? kCancellation : kLoose) * sum.size);
    });
  }
  LOTCAST_HD void clean_x(bool is_ray) {
    each_column([&](int j) { step.x[j] = at.x[j]; });
    drop_noise<Team>(step.x, a_.by_row, a_.by_column, wanted, [&](int i, Lines::Sum sum) {
      return (is_ray || b[i] == 0) &&
             !(std::abs(sum.value) <= (is_ray ? kCancellation : kLoose) * sum.size);
    });
  }

  LOTCAST_HD bool proves_infeasible(const double* y) {
    clean_y(y, true);
    const Lines::Sum bound = product(b, step.y, a_.m);
    return bound.value > 100 * kCancellation * bound.size;
  }
  LOTCAST_HD bool proves_unbounded() {
    clean_x(true);
    const Lines::Sum cost = product(c, step.x, a_.n);
    return -cost.value > 100 * kCancellation * cost.size;
  }

  // Whether each line times `by` meets its right-hand side times tau. The tolerance is relative to
  // that side plus `least`, with an allowance for rounding. Unless `exact`, a sum may be any amount
  // below its side.
  LOTCAST_HD bool all_met(const Lines& lines, const double* by, const double* sides, double least,
                          bool exact) const {
    for (int i = 0; i < lines.count; ++i) {
      const Lines::Sum sum = lines.times(i, by);
      const double miss = sum.value - sides[i] * at.tau;
      const double room = kLoose * at.tau * (std::abs(sides[i]) + least) + kCancellation * sum.size;
      if (!((exact ? std::abs(miss) : miss) <= room)) {
        return false;
      }
    }
    return true;
  }

  // Checks the duality gap and both sets of constraints, and leaves the cleaned solution in step.x.
  LOTCAST_HD bool proves_optimal() {
    clean_y(at.y, false);
    clean_x(false);
    const Lines::Sum cost = product(c, step.x, a_.n);
    const Lines::Sum bound = product(b, step.y, a_.m);
    const double room =
        kLoose * (std::abs(cost.value) + least_cost_ * at.tau) + kCancellation * cost.size;
    return std::abs(cost.value - bound.value) <= room &&
           all_met(a_.by_row, step.x, b, least_b_, true) &&
           all_met(a_.by_column, step.y, c, least_c_, false);
  }

  // Computes the residuals, and returns the status that the current iterate proves, or
  // limit_reached if it proves none yet.
  LOTCAST_HD LpStatus judge() {
    const int m = a_.m;
    const int n = a_.n;
    each_row([&](int i) { primal[i] = -a_.by_row.times(i, at.x).value; });
    each_column([&](int j) { dual[j] = at.z[j] + a_.by_column.times(j, at.y).value; });
    const double cost = dot(c, at.x, n);
    const double bound = dot(b, at.y, m);
    if (largest(dual, n) < kTolerance * bound && proves_infeasible(at.y)) {
      return LpStatus::infeasible;
    }
    if (largest(primal, m) < kTolerance * -cost && proves_unbounded()) {
      return LpStatus::unbounded;
    }
    each_row([&](int i) { primal[i] += b[i] * at.tau; });
    each_column([&](int j) { dual[j] = c[j] * at.tau - dual[j]; });
    gap_ = at.kappa + cost - bound;
    // The residuals may shift the objective by as much as primal.y and dual.x.
    const double doubt = (std::abs(dot(primal, at.y, m)) + std::abs(dot(dual, at.x, n))) / at.tau;
    const bool solved =
        largest(primal, m) <= kTolerance * at.tau && largest(dual, n) <= kTolerance * at.tau &&
        std::abs(cost - bound) + doubt <= 10 * kTolerance * (std::abs(cost) + 1e-4 * at.tau) &&
        proves_optimal();
    return solved ? LpStatus::optimal : LpStatus::limit_reached;
  }

  // Solves -u / d + A^T v = f and A u = g, in place.
  LOTCAST_HD void solve_reduced(double* f, double* g) {
    each_row([&](int i) {
      wanted[i] = g[i];
      g[i] = 0;
    });
    each_column([&](int j) { f[j] *= -d[j]; });
    for (int round = 0; round < (refines_ ? 2 : 1); ++round) {
      each_row([&](int i) { a_.rows[i] = wanted[i] - a_.by_row.times(i, f).value; });
      a_.solve();
      each_column([&](int j) { f[j] += d[j] * a_.by_column.times(j, a_.rows).value; });
      each_row([&](int i) { g[i] += a_.rows[i]; });
    }
  }

  // Finds a Newton step that aims each product x[j] z[j] at `centre` times their mean. With
  // `corrects`, it adds Mehrotra's second-order correction for the predictor that is in `step`.
  LOTCAST_HD void find_step(double centre, bool corrects) {
    const int m = a_.m;
    const int n = a_.n;
    const double mean = centre * (dot(at.x, at.z, n) + at.tau * at.kappa) / (n + 1);
    const double last = mean - at.tau * at.kappa - (corrects ? step.tau * step.kappa : 0);
    each_column([&](int j) {
      step.z[j] = (mean - (corrects ? step.x[j] * step.z[j] : 0)) / at.x[j] - at.z[j];
      step.x[j] = (1 - centre) * dual[j] - step.z[j];
    });
    each_row([&](int i) { step.y[i] = (1 - centre) * primal[i]; });
    solve_reduced(step.x, step.y);
    step.tau = ((1 - centre) * gap_ + last / at.tau + dot(c, step.x, n) - dot(b, step.y, m)) /
               (at.kappa / at.tau - dot(c, along_x, n) + dot(b, along_y, m));
    step.kappa = (last - at.kappa * step.tau) / at.tau;
    each_column([&](int j) {
      step.x[j] += along_x[j] * step.tau;
      step.z[j] -= step.x[j] / d[j];
    });
    each_row([&](int i) { step.y[i] += along_y[i] * step.tau; });
  }

  // The step length, at most 1, that goes the fraction `short_of` of the way to where the first of
  // x, z, tau and kappa would reach 0.
  LOTCAST_HD double step_length(double short_of) const {
    double steepest =
        numerics::larger(-step.tau / at.tau, numerics::larger(-step.kappa / at.kappa, short_of));
    for (int j = 0; j < a_.n; ++j) {
      steepest =
          numerics::larger(numerics::larger(-step.x[j] / at.x[j], -step.z[j] / at.z[j]), steepest);
    }
    return short_of / steepest;
  }

  LOTCAST_HD void advance() {
    each_column([&](int j) {
      d[j] = at.x[j] / at.z[j];
      along_x[j] = c[j];
    });
    each_row([&](int i) { along_y[i] = b[i]; });
    a_.factor(d, 1e-15);
    refines_ = dot(at.x, at.z, a_.n) < 1e-6 * a_.n;
    solve_reduced(along_x, along_y);
    find_step(0, false);
    const double blocked = 1 - step_length(1);
    find_step(blocked * blocked * numerics::smaller(blocked, 0.1), true);
    const double length = step_length(0.995);
    each_column([&](int j) {
      at.x[j] += length * step.x[j];
      at.z[j] += length * step.z[j];
    });
    each_row([&](int i) { at.y[i] += length * step.y[i]; });
    at.tau += length * step.tau;
    at.kappa += length * step.kappa;
  }

  NormalEquations<Team, Factoriser> a_;
  double gap_ = 0;
  double least_b_ = 1, least_c_ = 1;  // The smallest entries that are not 0.
  double least_cost_ = 1;             // Their product, but no more than 1 in the caller's units.
  // Whether solves get a round of iterative refinement. Steps need it only near the end, when the
  // normal equations are ill-conditioned.
  bool refines_ = true;
};

}  // namespace lotcast::balance
