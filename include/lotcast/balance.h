// Load balancing for a mixture of experts: where each expert's replicas go, and which replica
// serves each token. docs/balancing.md gives the rules.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lotcast/group.h"
#include "lotcast/view.h"

namespace lotcast {

namespace api {
struct BalancerState;
}

/// What a split minimises.
enum class Objective : uint8_t {
  tokens,   ///< The busiest rank has the fewest tokens.
  experts,  ///< The busiest rank has the fewest active experts. Each goes whole to one slot.
};

/// Where `solve` writes a split of the experts' tokens among their slots.
struct SplitView {
  MutableView quotas{};         ///< int64 `[slots]`: tokens for each slot
  MutableView rank_loads{};     ///< int64 `[ranks]`, in the objective's unit
  MutableView peak{};           ///< int64, with no dimension: the highest rank load
  MutableView probabilities{};  ///< float32 `[experts, max_copies]`: each replica's share
};

/// A SplitView's arrays, row-major.
struct Split {
  std::vector<int64_t> quotas;
  std::vector<int64_t> rank_loads;
  int64_t peak = 0;
  std::vector<float> probabilities;
};

struct RouteOptions {
  Objective objective = Objective::tokens;  ///< What to minimise.
  /// One number: rows from it on are not counted, and come back as -1. By default all rows count.
  PerRow valid_rows{};
  /// Every rank's count(), `[ranks, experts]`. By default only this call's ids are counted.
  View counts{};
  std::optional<int64_t> rank{};  ///< This rank's row of `counts`. Its own slots are preferred.
  Group* group = nullptr;         ///< If set, it supplies `counts` and `rank`.
};

/// Minimise c.x subject to A x = b and x >= 0. A is row-major, with a row for each entry of b.
struct LinearProgram {
  std::vector<double> a, b, c;
};

/// The same in the caller's float64 arrays.
struct ProgramView {
  MutableView a{}, b{}, c{};
};

/// One layer's experts in their slots. Slot s is on rank s / (slots / ranks). A call with `out`
/// allocates nothing. Calls from several threads take turns.
///
/// Ids are int32 or int64, `[tokens, k]` or `[tokens]`, and -1 pads. Counts are one per expert.
class Balancer {
 public:
  /// `placement` holds each slot's expert. By default the experts run up to its highest id.
  /// `max_copies` fixes the width of the per-replica tables, so that they outlast an update.
  Balancer(const View& placement, int64_t ranks, std::optional<int64_t> experts = {},
           std::optional<int64_t> max_copies = {});
  Balancer(Balancer&&) noexcept;
  Balancer& operator=(Balancer&&) noexcept;
  ~Balancer();

  /// Takes another placement of as many experts and slots. A bad one changes nothing.
  /// It waits for a GPU's work and changes the tables there in place, so graphs stay valid.
  void update(const View& placement);

  int64_t experts() const;
  int64_t slots() const;
  int64_t ranks() const;
  int64_t max_copies() const;
  /// How many updates there have been.
  uint64_t updates() const;
  /// `[experts, max_copies]`: each expert's slots in order, with -1 to pad.
  std::vector<int32_t> replicas() const;

  Split solve(const View& counts, Objective objective = Objective::tokens);
  void solve(const View& counts, Objective objective, const SplitView& out);

  /// `out` is int64 `[experts]`.
  void count(const View& ids, const PerRow& valid_rows, const MutableView& out);
  /// Counts, solves, and deals the quotas. `out` has the type and shape of `ids`, and may be it.
  void route(const View& ids, const RouteOptions& options, const MutableView& out);
  /// Joins a route that this rank cannot make, so that the other ranks get an error.
  void refuse(Group& group, Location where = {}) noexcept;

  /// The shape of the program's A.
  Dims program_shape() const;
  LinearProgram linear_program(const View& counts) const;
  void linear_program(const View& counts, const ProgramView& out) const;
  /// Each replica's share, from a solution `x` of linear_program(counts). `out` is float32
  /// `[experts, max_copies]`.
  void probabilities_from(const View& x, const View& counts, const MutableView& out) const;

  /// Waits for the GPU. Throws std::domain_error if a call of this balancer there, or any
  /// dispatch_probability on a GPU, has met a bad value since the last check.
  void check();

 private:
  std::unique_ptr<api::BalancerState> state_;
};

/// The randomness of dispatch_probability. By default every field is absent, for fresh noise.
struct DispatchOptions {
  View random_vals{};  ///< Uniforms in [0, 1], shaped like the ids or flat, instead of a seed.
  PerRow seed{};       ///< One seed for the call, which makes it reproducible.
  PerRow position{};   ///< One number that tells calls apart. Required with a seed.
  PerRow stream{};     ///< Ranks that share a seed should each have their own.
  PerRow entropy{};    ///< The randomness if there is no seed. By default, the system's.
};

/// Draws a replica for each id. `probabilities` and `replicas` are `[experts, max_copies]`.
void dispatch_probability(const View& ids, const View& probabilities, const View& replicas,
                          const DispatchOptions& options, const MutableView& out);

enum class LpStatus : int32_t {
  optimal = 0,
  infeasible = 1,
  unbounded = 2,
  limit_reached = 3,
  bad_input = 4,  ///< An entry is not finite. Only a GPU gives this; the host throws.
};

/// Unless the status is optimal, x and the objective are NaN.
struct LpView {
  MutableView x{};          ///< float64 `[n]`, or `[batch, n]`
  MutableView objective{};  ///< float64, with no dimension or `[batch]`
  MutableView status{};     ///< int32, likewise
};

/// The shape of x, after checking those of A, b and c.
Dims lp_shape(const View& a, const View& b, const View& c);

/// An interior-point solver for small dense programs. A is `[m, n]`, b `[m]` and c `[n]`; any of
/// them may have a batch dimension in front.
void solve_lp(const View& a, const View& b, const View& c, const LpView& out,
              int64_t max_iterations = 100);

enum class PlacementPolicy : uint8_t {
  /// Ranks share experts, so that the exact solver can move load between them. With tokens split
  /// evenly among replicas, it is as good as EPLB's placement. No rank holds an expert twice.
  connected,
  eplb,  ///< DeepSeek's greedy packing.
};

struct PlacementOptions {
  int64_t slots = 0;  ///< The slots of one layer, over all ranks. Required.
  int64_t ranks = 0;  ///< How many ranks share those slots equally. Required.
  int64_t nodes = 1;  ///< How many machines share the ranks equally.
  /// How many groups of consecutive experts there are. If this is a multiple of `nodes`, each group
  /// stays within one node.
  int64_t groups = 1;
  View previous{};  ///< A placement to keep where moving weights gains little. By default none.
  PlacementPolicy policy = PlacementPolicy::connected;  ///< How to place the experts.
};

/// Each slot's expert, `[layers, slots]`, for loads `[layers, experts]`, `[steps, layers, experts]`
/// or `[experts]`.
std::vector<int32_t> plan_placement(const View& loads, const PlacementOptions& options);

}  // namespace lotcast
