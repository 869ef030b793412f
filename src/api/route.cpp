// Counts a router's ids, and deals the quotas out to them.
#include <limits>

#include "api/balancer_state.h"
#include "balance/inputs.h"

namespace lotcast {
namespace {

using balance::State;

// A rank's message is a digest of its placement and objective, 0 to refuse, and then its counts.
size_t message_bytes(const State& state) {
  return (state.experts + 1) * sizeof(int64_t);
}

void count_into(State& state, const balance::Ids& ids) {
  std::fill(state.mine.begin(), state.mine.end(), 0);
  ids.for_each([counts = state.mine.data() + 1](int64_t id) { ++counts[id]; });
}

arrays::Matrix gather(State& state, Group& group, Objective objective) {
  const balance::Solver& solver = state.solver;
  state.mine[0] = balance::route_digest<parallel::Solo>(solver.graph(), objective);
  state.exchange.open(&group, 1, message_bytes(state));
  std::copy(state.mine.begin(), state.mine.end(), state.exchange.outgoing<int64_t>(0));
  state.exchange.run();
  for (int rank = 0; rank < group.size(); ++rank) {
    if (const int64_t theirs = *state.exchange.incoming<int64_t>(rank); theirs != state.mine[0]) {
      fail("route", "rank ", rank,
           theirs == 0 ? " was given a bad argument; its own error names it"
                       : " has another placement or objective");
    }
  }
  return arrays::Matrix(View(state.exchange.incoming<int64_t>(0) + 1,
                             {group.size(), solver.experts}, {solver.experts + 1, 1}));
}

void deal(State& state, const balance::Sources& sources) {
  const balance::Graph graph = state.solver.graph();
  for (int expert = 0; expert < graph.experts; ++expert) {
    balance::deal(graph, sources, expert, state.mine[expert + 1], state.before[expert],
                  state.solver.quotas.data(), state.hands.data());
    state.cursors[expert + 1] = state.hands[balance::first_hand(graph, expert)];
  }
  state.cursors[0] = {std::numeric_limits<int64_t>::max(), -1, 0};
}

[[gnu::noinline]] void take_next_hand(const State& state, balance::Hand& cursor) {
  cursor = state.hands[cursor.next];
  --cursor.left;
}

template <class Id>
[[gnu::noinline]] void hand_out(State& state, const arrays::Numbers ids, Id* slots,
                                int64_t stride) {
  balance::Hand* const cursors = state.cursors.data() + 1;
  LOTCAST_UNROLL
  for (int64_t i = 0; i < ids.size; ++i) {
    balance::Hand& cursor = cursors[static_cast<const Id*>(ids.data)[i * ids.stride]];
    if (--cursor.left < 0) [[unlikely]] {
      take_next_hand(state, cursor);
    }
    slots[i * stride] = cursor.slot;
  }
}

// Sums the sources' counts, and those of the sources ahead of this one.
void add_up(State& state, const arrays::Matrix& counts, int64_t me) {
  std::fill(state.counts.begin(), state.counts.end(), 0);
  for (int64_t row = 0; row < counts.rows; ++row) {
    balance::read_counts("route", counts, row, state.source.data());
    if (row == me) {
      state.before = state.counts;
      if (!std::equal(state.source.begin(), state.source.end(), state.mine.begin() + 1)) {
        fail("route", "row ", me, " of counts must be the count of these ids, but is not");
      }
    }
    std::transform(state.source.begin(), state.source.end(), state.counts.begin(),
                   state.counts.begin(), std::plus<>());
  }
  if (std::accumulate(state.counts.begin(), state.counts.end(), 0.0) >= balance::kMostTokens) {
    fail("route", "counts must sum to less than 2^62");
  }
}

void check_sources(const RouteOptions& options, const balance::Solver& solver, int gpu) {
  if (options.group != nullptr && (options.counts.present || options.rank)) {
    fail("route", "group takes the place of counts and rank, so they must be absent");
  }
  if (options.counts.present) {
    balance::require_shape("route", "counts", options.counts,
                           {std::min(options.counts.shape[0], balance::kMaxSlots), solver.experts},
                           gpu);
  }
  const int64_t sources = options.counts.present ? options.counts.shape[0] : solver.ranks;
  const int64_t rank = options.rank.value_or(options.counts.present ? -1 : 0);
  if (rank < 0 || rank >= sources) {
    fail("route", "rank must be in [0, ", sources, "), but is ",
         options.rank ? text(rank) : "absent");
  }
}

// All but the counts. A source that is alone and names no rank is on none of them.
balance::Sources sources_of(const RouteOptions& options, int64_t ranks) {
  if (options.group != nullptr) {
    return {{}, 0, options.group->rank()};
  }
  return options.counts.present ? balance::Sources{arrays::Matrix(options.counts), 0, *options.rank}
                                : balance::Sources{{}, options.rank.value_or(ranks), 0};
}

void route_on_gpu(State& state, const View& ids, const balance::Ids& checked,
                  const RouteOptions& options, const MutableView& out) {
  const int64_t experts = state.solver.experts;
  cuda::Queue queue = state.gpu.open("route", state.solver, ids.location);
  PerRow valid_rows = options.valid_rows;
  queue.stage("valid_rows", valid_rows);
  const cuda::BalanceWork work = {state.gpu.tables()};
  balance::Sources sources = sources_of(options, state.solver.ranks);
  if (Group* group = options.group) {
    const size_t bytes = message_bytes(state);
    auto* mine = queue.borrow<int64_t>(experts + 1);
    auto* all = queue.borrow<int64_t>((experts + 1) * group->size());
    const arrays::Output<int64_t> counts("route", "counts", {mine + 1, {experts}}, {experts}, 1,
                                         kHost);
    state.gpu.launch(
        queue, cuda::Count{work, cuda::IdArray(ids), valid_rows, counts, mine, options.objective},
        checked.size());
    group->all_gather_on_gpu({reinterpret_cast<std::byte*>(mine), bytes},
                             {reinterpret_cast<std::byte*>(all), bytes * group->size()},
                             queue.location());
    sources.counts = arrays::Matrix(View(all + 1, {group->size(), experts}, {experts + 1, 1}));
  } else if (options.counts.present) {
    queue.stage("counts", sources.counts);
  } else {
    sources.counts = arrays::Matrix(View(nullptr, DType::int64, {experts}));
    sources.counts.column_stride = 1;
  }
  state.gpu.launch(queue,
                   cuda::Route{work, cuda::IdArray(ids), cuda::IdArray(out), valid_rows,
                               options.objective, sources, options.group != nullptr},
                   checked.size());
}

}  // namespace

void Balancer::count(const View& ids, const PerRow& valid_rows, const MutableView& out) {
  const std::lock_guard turn(state_->turn());
  const arrays::Output<int64_t> counts("count", "out", out, {experts()}, 1, ids.location.gpu);
  const balance::Ids checked("count", ids, valid_rows, experts());
  const arrays::Outputs outputs("count", {{"out", out}});
  outputs.require_apart("topk_ids", ids);
  outputs.require_apart("valid_rows", valid_rows);
  if (ids.location.on_gpu()) {
    cuda::Queue queue = state_->gpu.open("count", state_->solver, ids.location);
    PerRow rows = valid_rows;
    queue.stage("valid_rows", rows);
    state_->gpu.launch(queue, cuda::Count{{state_->gpu.tables()}, cuda::IdArray(ids), rows, counts},
                       checked.size());
    return;
  }
  count_into(*state_, checked);
  for (int expert = 0; expert < experts(); ++expert) {
    counts(expert) = state_->mine[expert + 1];
  }
}

void Balancer::refuse(Group& group) noexcept {
  try {
    parallel::Exchange exchange;
    exchange.open(&group, 1, message_bytes(*state_));
    exchange.run();
  } catch (...) {
    // The error that led here is the one to report.
  }
}

void Balancer::route(const View& ids, const RouteOptions& options, const MutableView& out) {
  State& state = *state_;
  const std::lock_guard turn(state.turn());
  std::optional<balance::Ids> checked;
  try {
    checked.emplace("route", ids, options.valid_rows, experts());
    const arrays::Outputs outputs = checked->require_output(out);
    check_sources(options, state.solver, ids.location.gpu);
    outputs.require_apart("counts", options.counts);
    outputs.require_apart("valid_rows", options.valid_rows);
  } catch (const std::invalid_argument&) {
    if (options.group != nullptr && !ids.location.on_gpu()) {
      refuse(*options.group);
    }
    throw;
  }
  if (ids.location.on_gpu()) {
    route_on_gpu(state, ids, *checked, options, out);
    return;
  }
  count_into(state, *checked);
  balance::Sources sources = sources_of(options, ranks());
  if (options.group != nullptr) {
    sources.counts = gather(state, *options.group, options.objective);
  } else if (!options.counts.present) {
    sources.counts = arrays::Matrix(View(state.mine.data() + 1, {experts()}));
  }
  add_up(state, sources.counts, sources.me);
  state.solve(options.objective);
  deal(state, sources);
  checked->write_runs(out, [&](const arrays::Numbers& run, int64_t, auto* slots) {
    hand_out(state, run, slots, out.strides.back());
  });
}

}  // namespace lotcast
