// solve_lp's arguments and results, for one program or a batch.
#include "backend/device.h"
#include "balance/inputs.h"
#include "lotcast/options.h"
#include "parallel/float_mode.h"

namespace lotcast {
namespace {

constexpr const char* kSolveLp = "solve_lp";

}  // namespace

Dims lp_shape(const View& a, const View& b, const View& c) {
  arrays::require_sound(kSolveLp, "A", a);
  const bool batched = a.shape.count == 3 || b.shape.count == 2 || c.shape.count == 2;
  const int64_t batch = (a.shape.count == 3 ? a : b.shape.count == 2 ? b : c).shape[0];
  const int64_t m = a.shape.count >= 2 ? a.shape[a.shape.count - 2] : -1;
  const int64_t n = a.shape.count >= 2 ? a.shape.back() : -1;
  if (m < 0 || n < 1 || m > balance::kMostRows || n > balance::kMostColumns) {
    fail(kSolveLp, "A must have shape [m, n] or [batch, m, n], with m up to 4096 and n ",
         "from 1 to 16384, but has ", a.shape);
  }
  if (batched && batch > kMaxBatchSize) {
    fail(kSolveLp, "a batch may have ", kMaxBatchSize, " programs, but has ", batch);
  }
  balance::require_shape(kSolveLp, "b", b, b.shape.count == 2 ? Dims{batch, m} : Dims{m},
                         a.location.gpu);
  balance::require_shape(kSolveLp, "c", c, c.shape.count == 2 ? Dims{batch, n} : Dims{n},
                         a.location.gpu);
  return batched ? Dims{batch, n} : Dims{n};
}

void solve_lp(const View& a, const View& b, const View& c, const LpView& out,
              int64_t max_iterations) {
  const parallel::IeeeMode mode;
  const Dims shape = lp_shape(a, b, c);
  const Dims batch = arrays::leading(shape);
  if (max_iterations < 0 || max_iterations > 100000) {
    fail(kSolveLp, "max_iterations must be in [0, 100000], but is ", max_iterations);
  }
  const int gpu = a.location.gpu;
  const balance::LpBatch programs = {
      a,
      arrays::Matrix(b),
      arrays::Matrix(c),
      batch.product(),
      max_iterations,
      {kSolveLp, "out.x", out.x, shape, batch.count, gpu},
      {kSolveLp, "out.objective", out.objective, batch, batch.count, gpu},
      {kSolveLp, "out.status", out.status, batch, batch.count, gpu}};
  const arrays::Outputs outputs(
      kSolveLp, {{"out.x", out.x}, {"out.objective", out.objective}, {"out.status", out.status}});
  outputs.require_apart("A", a);
  outputs.require_apart("b", b);
  outputs.require_apart("c", c);
  balance::require_finite("b", programs.b);
  balance::require_finite("c", programs.c);
  if (programs.size > 0) {
    backend::default_at(kSolveLp, a.location).solve_lp(programs, a.location);
  }
}

}  // namespace lotcast
