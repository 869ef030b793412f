// Balancer: loading and updating a placement, the exact solve, and the calls of the LP route.
#include "api/balancer_state.h"
#include "balance/inputs.h"
#include "parallel/float_mode.h"

namespace lotcast {
namespace {

// Checks a placement and builds its solver. `width`, if given, fixes max_copies, which is otherwise
// the most replicas that any expert has.
balance::Solver solver_for(const char* operation, View placement, int64_t ranks,
                           std::optional<int64_t> experts, std::optional<int64_t> width) {
  if (placement.shape.count != 1) {
    fail(operation, "placement must have shape [slots], but has ", placement.shape);
  }
  balance::require_ranks(operation, placement.shape[0], ranks);
  arrays::require_sound(operation, "placement", placement);
  if (const int64_t least = experts.value_or(1); least > placement.shape[0]) {
    fail(operation, "each of ", least, " experts must have a slot, but there are ",
         placement.shape[0]);
  }
  std::vector<std::byte> copy(placement.shape[0] * size_of(placement.dtype));
  if (placement.location.on_gpu()) {  // It is read back, which waits for its stream.
    arrays::require_adjacent_columns(operation, "placement", placement);
    backend::default_at(operation, placement.location)
        .read(copy, placement.data, placement.location);
    placement = {copy.data(), placement.dtype, placement.shape};
  }
  const std::vector<int32_t> ids = balance::read_placement(
      operation, "placement", arrays::Matrix(placement), 0, experts.value_or(balance::kMaxSlots));
  const int64_t count = experts.value_or(*std::max_element(ids.begin(), ids.end()) + 1);
  balance::Solver solver(ids, static_cast<int>(ranks), static_cast<int>(count));
  for (int expert = 0; expert < count; ++expert) {
    if (solver.graph().copies(expert) == 0) {
      fail(operation, "each expert must have a slot, but expert ", expert, " has none");
    }
  }
  if (width && (*width < solver.max_copies() || *width > solver.slots)) {
    fail(operation, "max_copies must be in [", solver.max_copies(), ", ", solver.slots,
         "] for this placement, but is ", *width);
  }
  solver.words[balance::Solver::kMaxCopies] = static_cast<int>(width.value_or(solver.max_copies()));
  return solver;
}

// Checks the shape of `counts`, and also its values if they are on the host.
arrays::Matrix checked_loads(const char* operation, const View& counts, int experts, int gpu) {
  balance::require_shape(operation, "counts", counts, {experts}, gpu);
  const arrays::Matrix loads(counts);
  for (int expert = 0; expert < experts && loads.gpu == kHost; ++expert) {
    balance::read_load(operation, "counts", loads, 0, expert);
  }
  return loads;
}

constexpr std::pair<balance::Fault, const char*> kCauses[] = {
    {balance::kBadId, "an id was not an expert or -1, and was routed to -1"},
    {balance::kBadValidRows, "valid_rows was not in [0, the rows of ids], so none counted"},
    {balance::kBadCounts, "counts were negative, not finite, not whole or too large"},
    {balance::kForeignCounts, "this rank's row of counts was not the count of its ids"},
    {balance::kRanksDisagree, "another rank had a bad argument, or another placement or objective"},
    {balance::kBadSolution, "x was not a solution"},
    {balance::kOutgrown, "an update changed a shape that a captured call writes; capture it again"},
    {balance::kBadDispatch,
     "dispatch_probability gave -1 for a bad id, replica, probability, random value or position"},
};

}  // namespace

Balancer::Balancer(const View& placement, int64_t ranks, std::optional<int64_t> experts,
                   std::optional<int64_t> max_copies)
    : state_(std::make_unique<api::BalancerState>(
          solver_for("Balancer", placement, ranks, experts, max_copies))) {
  state_->fixed_width = max_copies;
  state_->layer("Balancer", placement.location);
}

Balancer::Balancer(Balancer&&) noexcept = default;
Balancer& Balancer::operator=(Balancer&&) noexcept = default;
Balancer::~Balancer() = default;

void Balancer::update(const View& placement) {
  balance::require_shape("update", "placement", placement, {slots()}, placement.location.gpu);
  balance::Solver solver = solver_for("update", placement, ranks(), experts(), state_->fixed_width);
  const std::lock_guard turn(state_->turn());
  if (state_->on_gpu) {
    state_->on_gpu->update(solver);
  }
  const std::lock_guard gate(parallel::fork_gate());
  state_->max_copies = solver.max_copies();
  std::swap(state_->solver, solver);
  ++state_->updates;
}

void Balancer::check() {
  const std::lock_guard turn(state_->turn());
  uint32_t faults = state_->on_gpu ? state_->on_gpu->take_faults() : 0;
  for (const auto& [index, gpu] : default_device().state()->open_gpus()) {
    faults |= gpu->take_faults();
  }
  std::string causes;
  for (const auto& [fault, cause] : kCauses) {
    causes += (faults & fault) != 0 ? text(causes.empty() ? "" : "; ", cause) : "";
  }
  if (faults != 0) {
    fail<std::domain_error>("check", causes);
  }
}

// clang-format off
int64_t Balancer::experts() const { return state_->experts; }
int64_t Balancer::slots() const { return state_->slots; }
int64_t Balancer::ranks() const { return state_->ranks; }
int64_t Balancer::max_copies() const { return state_->max_copies; }
uint64_t Balancer::updates() const { return state_->updates; }
// clang-format on

std::vector<int32_t> Balancer::replicas() const {
  const std::lock_guard turn(state_->turn());
  std::vector<int32_t> table(experts() * max_copies(), -1);
  const balance::Graph graph = state_->solver.graph();
  for (int expert = 0; expert < experts(); ++expert) {
    std::copy_n(graph.expert_slots + graph.expert_first[expert], graph.copies(expert),
                &table[expert * max_copies()]);
  }
  return table;
}

void Balancer::solve(const View& counts, Objective objective, const SplitView& out) {
  const std::lock_guard turn(state_->turn());
  const balance::Solver& solver = state_->solver;
  const int gpu = counts.location.gpu;
  balance::require_shape("solve", "counts", counts, {experts()}, gpu);
  const balance::SplitWriter writer(out, solver.graph(), solver.max_copies(), gpu);
  arrays::Outputs("solve", {{"out.quotas", out.quotas},
                            {"out.rank_loads", out.rank_loads},
                            {"out.peak", out.peak},
                            {"out.probabilities", out.probabilities}})
      .require_apart("counts", counts);
  state_->layer("solve", counts.location)
      .solve({arrays::Matrix(counts), objective, writer}, counts.location);
}

Split Balancer::solve(const View& counts, Objective objective) {
  return api::on_one_placement(*this, [&] {
    const Dims table = {experts(), max_copies()};
    Split split = {std::vector<int64_t>(slots()), std::vector<int64_t>(ranks()), 0,
                   std::vector<float>(table.product())};
    solve(counts, objective,
          {split.quotas,
           split.rank_loads,
           {&split.peak, Dims()},
           {split.probabilities.data(), table}});
    return split;
  });
}

Dims Balancer::program_shape() const {
  const std::lock_guard turn(state_->turn());
  const int m = balance::program_rows(state_->solver.graph());
  const int n = balance::program_columns(state_->solver.graph());
  if (m > balance::kMostRows || n > balance::kMostColumns) {
    fail("linear_program", "a program may have 4096 rows and 16384 columns, but this has ", m,
         " and ", n);
  }
  return {m, n};
}

LinearProgram Balancer::linear_program(const View& counts) const {
  return api::on_one_placement(*this, [&] {
    const Dims shape = program_shape();
    LinearProgram program = {std::vector<double>(shape.product()), std::vector<double>(shape[0]),
                             std::vector<double>(shape[1])};
    linear_program(counts, {{program.a.data(), shape}, program.b, program.c});
    return program;
  });
}

void Balancer::linear_program(const View& counts, const ProgramView& out) const {
  constexpr const char* kOperation = "linear_program";
  const std::lock_guard turn(state_->turn());
  const parallel::IeeeMode mode;
  const balance::Solver& solver = state_->solver;
  const int gpu = counts.location.gpu;
  const arrays::Matrix loads = checked_loads(kOperation, counts, solver.experts, gpu);
  const balance::ProgramWriter writer(out, solver.graph(), gpu);
  arrays::Outputs(kOperation, {{"out.a", out.a}, {"out.b", out.b}, {"out.c", out.c}})
      .require_apart("counts", counts);
  state_->layer(kOperation, counts.location).linear_program({loads, writer}, counts.location);
}

void Balancer::probabilities_from(const View& x, const View& counts, const MutableView& out) const {
  constexpr const char* kOperation = "probabilities_from";
  const std::lock_guard turn(state_->turn());
  const parallel::IeeeMode mode;
  const balance::Solver& solver = state_->solver;
  const int gpu = x.location.gpu;
  const arrays::Matrix loads = checked_loads(kOperation, counts, solver.experts, gpu);
  balance::require_shape(kOperation, "x", x, {balance::program_columns(solver.graph())}, gpu);
  const balance::ShareWriter writer(kOperation, "out", out, solver.experts, solver.max_copies(),
                                    gpu);
  const arrays::Outputs outputs(kOperation, {{"out", out}});
  outputs.require_apart("x", x);
  outputs.require_apart("counts", counts);
  state_->layer(kOperation, x.location)
      .probabilities_from({arrays::Matrix(x), loads, writer}, x.location);
}

}  // namespace lotcast
