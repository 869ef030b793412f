// The kernels of solve, linear_program and probabilities_from. Each is one CTA.
#include "backend/cuda/kernels/placement.h"

namespace lotcast::cuda {

LOTCAST_DEVICE void run(const Solve& work) {
  const Placement placed(work, false);
  placed.report(balance::kOutgrown, placed.max_copies() > work.out.shares.width);
  placed.report_unless(balance::kBadCounts, placed.graph.experts, [&](int64_t expert) {
    const double count = work.counts.real(0, expert);
    placed.counts[expert] = balance::is_count(count) ? static_cast<int64_t>(count) : 0;
    return balance::is_count(count);
  });
  balance::MinPeak solver = placed.solver();
  solver.solve<Cta>(work.objective, placed.counts, placed.active);
  work.out.write<Cta>(solver);
}
LOTCAST_KERNEL(Solve)

LOTCAST_DEVICE bool has_bad_loads(const Placement& placed, const arrays::Matrix& loads) {
  return placed.report_unless(balance::kBadCounts, loads.columns, [&](int64_t expert) {
    return balance::is_load(loads.real(0, expert));
  });
}

LOTCAST_DEVICE void run(const WriteProgram& work) {
  const Placement placed(work, false);
  const balance::ProgramWriter& out = work.out;
  if (placed.report(balance::kOutgrown, balance::program_rows(placed.graph) != out.m ||
                                            balance::program_columns(placed.graph) != out.n) ||
      has_bad_loads(placed, work.loads) ||
      placed.report(balance::kBadCounts, !balance::is_load(balance::total_load(work.loads)))) {
    // NaN makes solve_lp report bad input, instead of solving a program left by an earlier call.
    parallel::share_out<Cta>(out.m, [&](int row) { out.b(row) = numerics::kNotANumber; });
    return;
  }
  out.write<Cta>(placed.graph, work.loads);
}
LOTCAST_KERNEL(WriteProgram)

LOTCAST_DEVICE void run(const WriteShares& work) {
  const Placement placed(work, false);
  const auto finite = [&](int64_t i) { return numerics::is_finite(work.x.real(0, i)); };
  if (placed.report(balance::kOutgrown, balance::program_columns(placed.graph) != work.x.columns ||
                                            placed.max_copies() > work.out.width) ||
      has_bad_loads(placed, work.loads) ||
      placed.report_unless(balance::kBadSolution, placed.graph.replicated_slots(), finite)) {
    const int width = work.out.width;
    parallel::share_out<Cta>(int64_t{placed.graph.experts} * width, [&](int64_t i) {
      work.out.shares(i / width, i % width) = numerics::kNotANumber;
    });
    return;
  }
  work.out.write<Cta>(placed.graph, work.x, work.loads);
}
LOTCAST_KERNEL(WriteShares)

}  // namespace lotcast::cuda
