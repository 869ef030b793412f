#include "balance/interior_point.h"

#include <numeric>

#include "balance/normal_equations.h"

namespace lotcast::balance {
namespace {

constexpr double kTolerance = 1e-9;

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double largest(const Vector& values) {
  double most = 0;
  for (const double value : values) {
    most = std::max(std::abs(value), most);
    if (std::isnan(value)) {
      return value;
    }
  }
  return most;
}

// A point of the homogeneous form, or a step from one. The solution is x / tau.
struct Point {
  Vector x, y, z;
  double tau = 1;
  double kappa = 1;
};

class Method {
 public:
  explicit Method(const LinearProgram& program)
      : m_(static_cast<int>(program.b.size())),
        n_(static_cast<int>(program.c.size())),
        a_(program.a, m_, n_),
        b_(program.b),
        c_(program.c),
        x_scale_(n_, 1.0),
        at_{Vector(n_, 1.0), Vector(m_), Vector(n_, 1.0)},
        step_(at_),
        d_(n_) {
    equilibrate();
  }

  // "Unbounded" here means only that the dual is infeasible.
  LpStatus run(int64_t& iterations) {
    if (rows_contradict()) {
      return LpStatus::infeasible;
    }
    for (;; --iterations) {
      const LpStatus status = judge();
      if (status != LpStatus::limit_reached || iterations == 0) {
        return status;
      }
      advance();
    }
  }

  Vector solution() const {
    Vector x(n_);
    for (int j = 0; j < n_; ++j) {
      x[j] = at_.x[j] / at_.tau * x_scale_[j];
    }
    return x;
  }

 private:
  // Brings each row and column of A, and b and c, to a largest entry near 1.
  void equilibrate() {
    for (int pass = 0; pass < 4; ++pass) {
      Vector rows(m_);
      Vector columns(n_);
      for (const auto& entry : a_.entries) {
        rows[entry.row] = std::max(rows[entry.row], std::abs(entry.value));
        columns[entry.column] = std::max(columns[entry.column], std::abs(entry.value));
      }
      for (int i = 0; i < m_; ++i) {
        b_[i] *= rows[i] = rows[i] > 0 ? 1 / std::sqrt(rows[i]) : 1;
      }
      for (int j = 0; j < n_; ++j) {
        c_[j] *= columns[j] = columns[j] > 0 ? 1 / std::sqrt(columns[j]) : 1;
        x_scale_[j] *= columns[j];
      }
      for (auto& entry : a_.entries) {
        entry.value *= rows[entry.row] * columns[entry.column];
      }
    }
    const auto divide = [](Vector& values, double by) {
      for (double& value : values) {
        value /= by;
      }
    };
    const double b_size = largest(b_) > 0 ? largest(b_) : 1;
    divide(b_, b_size);
    divide(x_scale_, 1 / b_size);
    divide(c_, largest(c_) > 0 ? largest(c_) : 1);
  }

  // The steps leave out dependent rows, so they would never notice one that contradicts the rest.
  // This looks for the proof: a y with A^T y = 0 and b.y > 0.
  bool rows_contradict() {
    d_.assign(n_, 1);
    a_.factor(d_, 1e-12);
    Vector x(n_);
    Vector unused = b_;
    solve_reduced(x, unused);
    Vector missed = b_;
    a_.add_product(-1, x, missed);
    if (largest(missed) <= kTolerance * (1 + largest(x))) {
      return false;
    }
    x.assign(n_, 0);
    a_.add_transposed(-1, missed, x);
    Vector y(m_);
    solve_reduced(x, y);
    std::transform(y.begin(), y.end(), missed.begin(), y.begin(), std::plus<>());
    x.assign(n_, 0);
    a_.add_transposed(1, y, x);
    return largest(x) < kTolerance * dot(b_, y);
  }

  // Computes the residuals, and gives a status only on the evidence of this very point.
  LpStatus judge() {
    primal_.assign(m_, 0);
    a_.add_product(-1, at_.x, primal_);
    dual_ = at_.z;
    a_.add_transposed(1, at_.y, dual_);
    const double cost = dot(c_, at_.x);
    const double bound = dot(b_, at_.y);
    if (largest(dual_) < kTolerance * bound && bound > kTolerance * largest(at_.y)) {
      return LpStatus::infeasible;
    }
    if (largest(primal_) < kTolerance * -cost && -cost > kTolerance * largest(at_.x)) {
      return LpStatus::unbounded;
    }
    for (int i = 0; i < m_; ++i) {
      primal_[i] += b_[i] * at_.tau;
    }
    for (int j = 0; j < n_; ++j) {
      dual_[j] = c_[j] * at_.tau - dual_[j];
    }
    gap_ = at_.kappa + cost - bound;
    // A residual may move the objective by as much as its product with the other side.
    const double doubt = (std::abs(dot(primal_, at_.y)) + std::abs(dot(dual_, at_.x))) / at_.tau;
    const bool solved =
        largest(primal_) <= kTolerance * at_.tau && largest(dual_) <= kTolerance * at_.tau &&
        std::abs(cost - bound) + doubt <= 10 * kTolerance * (std::abs(cost) + 1e-4 * at_.tau);
    return solved ? LpStatus::optimal : LpStatus::limit_reached;
  }

  // Solves -u / d + A^T v = f and A u = g, in place.
  void solve_reduced(Vector& f, Vector& g) {
    wanted_ = g;
    g.assign(m_, 0);
    for (int j = 0; j < n_; ++j) {
      f[j] *= -d_[j];
    }
    for (int round = 0; round < (refines_ ? 2 : 1); ++round) {
      rows_ = wanted_;
      a_.add_product(-1, f, rows_);
      a_.solve(rows_);
      columns_.assign(n_, 0);
      a_.add_transposed(1, rows_, columns_);
      for (int j = 0; j < n_; ++j) {
        f[j] += d_[j] * columns_[j];
      }
      std::transform(g.begin(), g.end(), rows_.begin(), g.begin(), std::plus<>());
    }
  }

  // A Newton step toward `centre` times the mean product. It corrects for the last step, if asked.
  void find_step(double centre, bool corrects) {
    const double mean = centre * (dot(at_.x, at_.z) + at_.tau * at_.kappa) / (n_ + 1);
    const double last = mean - at_.tau * at_.kappa - (corrects ? step_.tau * step_.kappa : 0);
    for (int j = 0; j < n_; ++j) {
      step_.z[j] = (mean - (corrects ? step_.x[j] * step_.z[j] : 0)) / at_.x[j] - at_.z[j];
      step_.x[j] = (1 - centre) * dual_[j] - step_.z[j];
    }
    for (int i = 0; i < m_; ++i) {
      step_.y[i] = (1 - centre) * primal_[i];
    }
    solve_reduced(step_.x, step_.y);
    step_.tau = ((1 - centre) * gap_ + last / at_.tau + dot(c_, step_.x) - dot(b_, step_.y)) /
                (at_.kappa / at_.tau - dot(c_, along_x_) + dot(b_, along_y_));
    step_.kappa = (last - at_.kappa * step_.tau) / at_.tau;
    for (int j = 0; j < n_; ++j) {
      step_.x[j] += along_x_[j] * step_.tau;
      step_.z[j] -= step_.x[j] / d_[j];
    }
    for (int i = 0; i < m_; ++i) {
      step_.y[i] += along_y_[i] * step_.tau;
    }
  }

  // How much of the step keeps every product positive, stopping `short_of` the way to the edge.
  double step_length(double short_of) const {
    double steepest = std::max({short_of, -step_.tau / at_.tau, -step_.kappa / at_.kappa});
    for (int j = 0; j < n_; ++j) {
      steepest = std::max({steepest, -step_.x[j] / at_.x[j], -step_.z[j] / at_.z[j]});
    }
    return short_of / steepest;
  }

  void advance() {
    std::transform(at_.x.begin(), at_.x.end(), at_.z.begin(), d_.begin(), std::divides<>());
    a_.factor(d_, 1e-15);
    refines_ = dot(at_.x, at_.z) < 1e-6 * n_;
    along_x_ = c_;
    along_y_ = b_;
    solve_reduced(along_x_, along_y_);
    find_step(0, false);
    const double blocked = 1 - step_length(1);
    find_step(blocked * blocked * std::min(0.1, blocked), true);
    const double length = step_length(0.995);
    for (int j = 0; j < n_; ++j) {
      at_.x[j] += length * step_.x[j];
      at_.z[j] += length * step_.z[j];
    }
    for (int i = 0; i < m_; ++i) {
      at_.y[i] += length * step_.y[i];
    }
    at_.tau += length * step_.tau;
    at_.kappa += length * step_.kappa;
  }

  int m_, n_;
  NormalEquations a_;
  Vector b_, c_, x_scale_;
  Point at_, step_;
  Vector d_, primal_, dual_;
  double gap_ = 0;
  bool refines_ = true;       // Only near the end is the matrix ill enough to need a second solve.
  Vector along_x_, along_y_;  // How x and y move with tau.
  Vector wanted_, rows_, columns_;
};

}  // namespace

LpStatus solve_program(const LinearProgram& program, int64_t max_iterations, Vector& x) {
  Method method(program);
  const LpStatus status = method.run(max_iterations);
  if (status == LpStatus::optimal) {
    x = method.solution();
  }
  if (status != LpStatus::unbounded) {
    return status;
  }
  // The cost falls without end along a ray, which matters only if there is a point to start from.
  const LpStatus feasible =
      Method({program.a, program.b, Vector(program.c.size())}).run(max_iterations);
  return feasible == LpStatus::optimal ? LpStatus::unbounded : feasible;
}

}  // namespace lotcast::balance
