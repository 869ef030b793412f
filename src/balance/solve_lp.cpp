// solve_lp's arguments and results, for one program or a batch.
#include "balance/inputs.h"
#include "balance/interior_point.h"
#include "device/float_mode.h"

namespace lotcast {
namespace {

constexpr const char* kOperation = "solve_lp";

void read_finite(const char* name, const check::Matrix& from, int64_t first_row, int64_t rows,
                 std::vector<double>& to) {
  to.resize(rows * from.columns);
  for (int64_t row = 0, i = 0; row < rows; ++row) {
    for (int64_t column = 0; column < from.columns; ++column, ++i) {
      to[i] = from.real(first_row + row, column);
      if (!std::isfinite(to[i])) {
        check::fail(kOperation, name, " must be finite, but row ", first_row + row, " has ", to[i],
                    " at column ", column);
      }
    }
  }
}

}  // namespace

Dims lp_shape(const View& a, const View& b, const View& c) {
  const bool batched = a.shape.count == 3 || b.shape.count == 2 || c.shape.count == 2;
  const int64_t batch = (a.shape.count == 3 ? a : b.shape.count == 2 ? b : c).shape[0];
  const int64_t m = a.shape.count >= 2 ? a.shape[a.shape.count - 2] : -1;
  const int64_t n = a.shape.count >= 2 ? a.shape.back() : -1;
  if (m < 0 || n < 1 || m > 4096 || n > 16384) {
    check::fail(kOperation, "A must have shape [m, n] or [batch, m, n], with m up to 4096 and n ",
                "from 1 to 16384, but has ", a.shape);
  }
  balance::require_shape(kOperation, "b", b, b.shape.count == 2 ? Dims{batch, m} : Dims{m});
  balance::require_shape(kOperation, "c", c, c.shape.count == 2 ? Dims{batch, n} : Dims{n});
  return batched ? Dims{batch, n} : Dims{n};
}

void solve_lp(const View& a, const View& b, const View& c, const LpView& out,
              int64_t max_iterations) {
  const device::IeeeMode mode;
  const Dims shape = lp_shape(a, b, c);
  const Dims batch = check::leading(shape);
  if (max_iterations < 0 || max_iterations > 100000) {
    check::fail(kOperation, "max_iterations must be in [0, 100000], but is ", max_iterations);
  }
  const check::Output<double> solutions(kOperation, "out.x", out.x, shape, batch.count);
  const check::Output<double> objective(kOperation, "out.objective", out.objective, batch,
                                        batch.count);
  const check::Output<LpStatus> status(kOperation, "out.status", out.status, batch, batch.count);
  LinearProgram program;
  for (int64_t index = 0; index < batch.product(); ++index) {
    read_finite("A", check::matrix_at(a, index), 0, b.shape.back(), program.a);
    read_finite("b", check::Matrix(b), index, 1, program.b);
    read_finite("c", check::Matrix(c), index, 1, program.c);
    std::vector<double> x(shape.back(), std::numeric_limits<double>::quiet_NaN());
    status(index) = balance::solve_program(program, max_iterations, x);
    objective(index) = std::inner_product(x.begin(), x.end(), program.c.begin(), 0.0);
    for (int64_t j = 0; j < shape.back(); ++j) {
      solutions(index, j) = x[j];
    }
  }
}

}  // namespace lotcast
