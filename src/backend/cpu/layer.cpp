// A Balancer's calls on host arrays.
#include <limits>

#include "backend/cpu/backend.h"
#include "backend/cpu/router_ids.h"
#include "balance/inputs.h"
#include "parallel/exchange.h"
#include "parallel/float_mode.h"

namespace lotcast::cpu {
namespace {

using balance::Hand;

class Layer final : public backend::Layer {
 public:
  Layer(const Kernels& kernels, balance::Solver& solver) : kernels_(kernels), solver_(solver) {}

  void solve(const balance::SolveCall& call, Location /*where*/) override {
    const parallel::IeeeMode mode;
    balance::read_counts("solve", call.counts, 0, counts_.data());
    call.out.write<parallel::Solo>(find_quotas(call.objective));
  }

  void count(const balance::CountCall& call, Location /*where*/) override {
    count_ids("count", call.ids, call.valid_rows);
    for (int expert = 0; expert < experts_; ++expert) {
      call.out(expert) = mine_[expert + 1];
    }
  }

  void route(const balance::RouteCall& call, Location /*where*/) override {
    const RouterIds ids = count_ids("route", call.ids, call.valid_rows);
    balance::Sources sources = call.sources;
    if (call.group != nullptr) {
      sources.counts = gather_counts(*call.group, call.objective);
    } else if (sources.counts.data == nullptr) {
      sources.counts = arrays::Matrix(View(mine_.data() + 1, {experts_}));
    }
    add_up(sources.counts, sources.me);
    find_quotas(call.objective);
    deal(sources);
    ids.for_each_run(call.out, [&](const Numbers& run, int64_t, auto* slots) {
      hand_out(run, slots, call.out.column_stride);
    });
    ids.pad(call.out);
  }

  void linear_program(const balance::ProgramCall& call, Location /*where*/) override {
    if (!balance::is_load(balance::total_load(call.loads))) {
      fail("linear_program", "counts must have a finite sum");
    }
    call.out.write<parallel::Solo>(solver_.graph(), call.loads);
  }

  void probabilities_from(const balance::SharesCall& call, Location /*where*/) override {
    for (int i = 0; i < solver_.graph().replicated_slots(); ++i) {
      if (const double entry = call.x.real(0, i); !numerics::is_finite(entry)) {
        fail("probabilities_from", "x must be a solution, but entry ", i, " is ", entry);
      }
    }
    call.out.write<parallel::Solo>(solver_.graph(), call.x, call.loads);
  }

 private:
  // Fills the solver's quotas from counts_.
  balance::MinPeak find_quotas(Objective objective) {
    balance::MinPeak solved = solver_.start();
    solved.solve<parallel::Solo>(objective, counts_.data(), active_.data());
    return solved;
  }

  // Checks the ids, and counts them into mine_.
  RouterIds count_ids(const char* operation, const balance::IdArray& given,
                      const PerRow& valid_rows) {
    const RouterIds ids(operation, kernels_, given, valid_rows, experts_);
    std::ranges::fill(mine_, 0);
    ids.for_each_run(given,
                     [counts = mine_.data() + 1](const Numbers run, int64_t, const auto* first) {
                       LOTCAST_UNROLL
                       for (int64_t i = 0; i < run.size; ++i) {
                         ++counts[first[i * run.stride]];
                       }
                     });
    return ids;
  }

  // All-gathers the counts. Each message starts with a digest of the placement and the objective.
  arrays::Matrix gather_counts(Group& group, Objective objective) {
    mine_[0] = balance::route_digest<parallel::Solo>(solver_.graph(), objective);
    exchange_.open(&group, 1, balance::route_message_bytes(experts_));
    std::ranges::copy(mine_, exchange_.outgoing<int64_t>(0));
    exchange_.run();
    for (int rank = 0; rank < group.size(); ++rank) {
      const int64_t theirs = *exchange_.incoming<int64_t>(rank);
      arrays::require_not_refused("route", rank, theirs);
      if (theirs != mine_[0]) {
        fail("route", "rank ", rank, " has another placement or objective");
      }
    }
    return balance::gathered_counts(exchange_.incoming<int64_t>(0), group.size(), experts_);
  }

  // Sums all sources' counts into counts_, and those of the sources ahead of this one into before_.
  void add_up(const arrays::Matrix& counts, int64_t me) {
    std::ranges::fill(counts_, 0);
    for (int64_t row = 0; row < counts.rows; ++row) {
      balance::read_counts("route", counts, row, source_.data());
      if (row == me) {
        before_ = counts_;
        if (!std::equal(source_.begin(), source_.end(), mine_.begin() + 1)) {
          fail("route", "row ", me, " of counts must be the count of these ids, but is not");
        }
      }
      std::ranges::transform(source_, counts_, counts_.begin(), std::plus<>());
    }
    if (std::accumulate(counts_.begin(), counts_.end(), 0.0) >= balance::kMostTokens) {
      fail("route", "counts must sum to less than 2^62");
    }
  }

  // Deals this rank's tokens into hands, and sets each expert's cursor to its first hand.
  void deal(const balance::Sources& sources) {
    const balance::Graph graph = solver_.graph();
    for (int expert = 0; expert < graph.experts; ++expert) {
      balance::deal(graph, sources, expert, mine_[expert + 1], before_[expert],
                    solver_.quotas.data(), hands_.data());
      cursors_[expert + 1] = hands_[balance::first_hand(graph, expert)];
    }
    cursors_[0] = {std::numeric_limits<int64_t>::max(), -1, 0};
  }

  [[gnu::noinline]] void take_next_hand(Hand& cursor) const {
    cursor = hands_[cursor.next];
    --cursor.left;
  }

  // Writes each id's slot, taking it from the current hand of that expert.
  template <class Id>
  [[gnu::noinline]] void hand_out(const Numbers ids, Id* slots, int64_t stride) {
    Hand* const cursors = cursors_.data() + 1;
    LOTCAST_UNROLL
    for (int64_t i = 0; i < ids.size; ++i) {
      Hand& cursor = cursors[static_cast<const Id*>(ids.data)[i * ids.stride]];
      if (--cursor.left < 0) [[unlikely]] {
        take_next_hand(cursor);
      }
      slots[i * stride] = cursor.slot;
    }
  }

  using Counts = std::vector<int64_t>;

  const Kernels& kernels_;
  balance::Solver& solver_;
  const int experts_ = solver_.experts;
  Counts counts_ = Counts(experts_), active_ = counts_, source_ = counts_, before_ = counts_;
  // These two are indexed by id + 1, so that the padding id -1 needs no branch.
  Counts mine_ = Counts(experts_ + 1);                           // The counts of this rank's ids.
  std::vector<Hand> cursors_ = std::vector<Hand>(experts_ + 1);  // Each expert's current hand.
  std::vector<Hand> hands_ = std::vector<Hand>(2 * solver_.slots + experts_);
  parallel::Exchange exchange_;
};

}  // namespace

std::unique_ptr<backend::Layer> Backend::load(balance::Solver& solver) {
  return std::make_unique<Layer>(kernels, solver);
}

}  // namespace lotcast::cpu
