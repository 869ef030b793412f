// A Balancer's placement, and its exact and LP forms.
#include "balance/inputs.h"
#include "balance/state.h"

namespace lotcast {
namespace {

balance::Solver place(const char* operation, const View& placement, int64_t ranks,
                      std::optional<int64_t> experts, std::optional<int64_t> width) {
  if (placement.shape.count != 1) {
    check::fail(operation, "placement must have shape [slots], but has ", placement.shape);
  }
  balance::require_ranks(operation, placement.shape[0], ranks);
  if (experts.value_or(1) > placement.shape[0]) {
    check::fail(operation, "each of ", *experts, " experts must have a slot, but there are ",
                placement.shape[0]);
  }
  const std::vector<int32_t> ids = balance::read_placement(
      operation, "placement", check::Matrix(placement), 0, experts.value_or(balance::kMaxSlots));
  const int64_t count = experts.value_or(*std::max_element(ids.begin(), ids.end()) + 1);
  balance::Solver solver(ids, static_cast<int>(ranks), static_cast<int>(count));
  for (int expert = 0; expert < count; ++expert) {
    if (solver.slots_of(expert).empty()) {
      check::fail(operation, "each expert must have a slot, but expert ", expert, " has none");
    }
  }
  if (width && (*width < solver.max_copies || *width > solver.slots)) {
    check::fail(operation, "max_copies must be in [", solver.max_copies, ", ", solver.slots,
                "] for this placement, but is ", *width);
  }
  solver.max_copies = static_cast<int>(width.value_or(solver.max_copies));
  return solver;
}

// Each replica's share of its expert's amount(slot), or an even one where that is 0.
template <class Amount>
void write_shares(const balance::Solver& solver, const MutableView& view,
                  const check::Output<float>& out, const Amount& amount) {
  if (view.strides[0] == solver.max_copies && view.strides[1] == 1) {
    std::fill_n(&out(0), view.shape.product(), 0.0F);
  } else {
    for (int64_t i = 0; i < view.shape.product(); ++i) {
      out(i / solver.max_copies, i % solver.max_copies) = 0;
    }
  }
  for (int expert = 0; expert < solver.experts; ++expert) {
    out(expert) = 1;
  }
  for (const int32_t expert : solver.shared) {
    const std::span<const int32_t> slots = solver.slots_of(expert);
    double total = 0;
    for (const int32_t slot : slots) {
      total += amount(slot);
    }
    for (int copy = 0; copy < std::ssize(slots); ++copy) {
      out(expert, copy) = static_cast<float>(total > 0 ? amount(slots[copy]) / total
                                                       : 1.0 / static_cast<double>(slots.size()));
    }
  }
}

std::vector<double> read_loads(const char* operation, const View& counts, int experts) {
  balance::require_shape(operation, "counts", counts, {experts});
  std::vector<double> loads(experts);
  for (int expert = 0; expert < experts; ++expert) {
    loads[expert] = balance::read_load(operation, "counts", check::Matrix(counts), 0, expert);
  }
  return loads;
}

}  // namespace

Balancer::Balancer(const View& placement, int64_t ranks, std::optional<int64_t> experts,
                   std::optional<int64_t> max_copies)
    : state_(std::make_unique<balance::State>(
          place("Balancer", placement, ranks, experts, max_copies))) {
  state_->fixed_width = max_copies;
}

Balancer::Balancer(Balancer&&) noexcept = default;
Balancer& Balancer::operator=(Balancer&&) noexcept = default;
Balancer::~Balancer() = default;

void Balancer::update(const View& placement) {
  balance::require_shape("update", "placement", placement, {slots()});
  balance::Solver solver = place("update", placement, ranks(), experts(), state_->fixed_width);
  const std::lock_guard turn(state_->turn);
  state_->solver = std::move(solver);
}

// clang-format off
int64_t Balancer::experts() const { return state_->solver.experts; }
int64_t Balancer::slots() const { return state_->solver.slots; }
int64_t Balancer::ranks() const { return state_->solver.ranks; }
int64_t Balancer::max_copies() const { return state_->solver.max_copies; }
// clang-format on

std::vector<int32_t> Balancer::replicas() const {
  const std::lock_guard turn(state_->turn);
  std::vector<int32_t> table(experts() * max_copies(), -1);
  for (int expert = 0; expert < experts(); ++expert) {
    const std::span<const int32_t> slots = state_->solver.slots_of(expert);
    std::copy(slots.begin(), slots.end(), table.begin() + expert * max_copies());
  }
  return table;
}

void Balancer::solve(const View& counts, Objective objective, const SplitView& out) {
  const std::lock_guard turn(state_->turn);
  const balance::Solver& solver = state_->solver;
  balance::require_shape("solve", "counts", counts, {experts()});
  const check::Output<int64_t> quotas("solve", "out.quotas", out.quotas, {slots()}, 1);
  const check::Output<int64_t> loads("solve", "out.rank_loads", out.rank_loads, {ranks()}, 1);
  const check::Output<int64_t> peak("solve", "out.peak", out.peak, {}, 0);
  const check::Output<float> shares("solve", "out.probabilities", out.probabilities,
                                    {experts(), max_copies()}, 1);
  balance::read_counts("solve", check::Matrix(counts), 0, state_->counts.data());
  peak(0) = state_->solve(objective);
  for (int slot = 0; slot < solver.slots; ++slot) {
    quotas(slot) = solver.quotas[slot];
  }
  for (int rank = 0; rank < solver.ranks; ++rank) {
    loads(rank) = solver.loads[rank];
  }
  write_shares(solver, out.probabilities, shares,
               [&](int slot) { return static_cast<double>(solver.quotas[slot]); });
}

Split Balancer::solve(const View& counts, Objective objective) {
  Split split = {std::vector<int64_t>(slots()), std::vector<int64_t>(ranks()), 0,
                 std::vector<float>(experts() * max_copies())};
  solve(counts, objective,
        {split.quotas,
         split.rank_loads,
         {&split.peak, Dims()},
         {split.probabilities.data(), {experts(), max_copies()}}});
  return split;
}

LinearProgram Balancer::linear_program(const View& counts) const {
  const std::lock_guard turn(state_->turn);
  const balance::Solver& solver = state_->solver;
  const std::vector<double> loads = read_loads("linear_program", counts, solver.experts);
  const double total = std::max(std::accumulate(loads.begin(), loads.end(), 0.0), 1.0);
  const size_t shared = solver.shared.size();
  const size_t slacks = solver.rank_slots.size();
  const size_t m = shared + solver.ranks;
  const size_t n = slacks + solver.ranks + 2;
  if (m > 4096 || n > 16384 || std::isinf(total)) {
    check::fail("linear_program", "a program may have 4096 rows and 16384 columns, and counts ",
                "with a finite sum, but this has ", m, ", ", n, " and ", total);
  }
  LinearProgram program = {std::vector<double>(m * n), std::vector<double>(m),
                           std::vector<double>(n)};
  size_t column = 0;
  for (int slot = 0; slot < solver.slots; ++slot) {
    const int32_t expert = solver.expert_of[slot];
    const size_t rank_row = shared + solver.rank_of[slot];
    if (solver.slots_of(expert).size() == 1) {
      program.b[rank_row] -= loads[expert] / total;
      continue;
    }
    const size_t row = std::lower_bound(solver.shared.begin(), solver.shared.end(), expert) -
                       solver.shared.begin();
    program.b[row] = loads[expert] / total;
    program.a[row * n + column] = 1;
    program.a[rank_row * n + column++] = 1;
  }
  for (size_t row = 0; row < m; ++row) {
    double* a = program.a.data() + row * n;
    if (row >= shared) {
      a[slacks + row - shared] = 1;
      a[n - 2] = -1;
    }
    a[n - 1] = program.b[row] - std::accumulate(a, a + n - 1, 0.0);
  }
  program.c[n - 2] = 1;
  // The artificial variable must cost more than it can save, which grows with a rank's slots.
  program.c[n - 1] = std::max(1000, 2 * solver.slots / solver.ranks);
  return program;
}

void Balancer::probabilities_from(const View& x, const View& counts, const MutableView& out) const {
  constexpr const char* kOperation = "probabilities_from";
  const std::lock_guard turn(state_->turn);
  const balance::Solver& solver = state_->solver;
  const std::vector<double> loads = read_loads(kOperation, counts, solver.experts);
  balance::require_shape(kOperation, "x", x, {std::ssize(solver.rank_slots) + ranks() + 2});
  std::vector<double> amounts(solver.slots);
  for (int i = 0; i < std::ssize(solver.rank_slots); ++i) {
    const double y = check::Matrix(x).real(0, i);
    if (!std::isfinite(y)) {
      check::fail(kOperation, "x must be a solution, but entry ", i, " is ", y);
    }
    const int32_t slot = solver.rank_slots[i];
    amounts[slot] = loads[solver.expert_of[slot]] > 0 ? std::max(y, 0.0) : 0;
  }
  const check::Output<float> shares(kOperation, "out", out, {experts(), max_copies()}, 1);
  write_shares(solver, out, shares, [&](int slot) { return amounts[slot]; });
}

}  // namespace lotcast
