// Counts a router's ids, and deals the quotas out to them.
#include <limits>

#include "balance/inputs.h"
#include "balance/state.h"
#include "mesh/digest.h"

namespace lotcast {
namespace {

using balance::State;

// A rank's message is a digest of its placement and objective, 0 to refuse, and then its counts.
size_t message_bytes(const State& state) {
  return (state.solver.experts + 1) * sizeof(int64_t);
}

void count_into(State& state, const balance::Ids& ids) {
  std::fill(state.mine.begin(), state.mine.end(), 0);
  ids.for_each([counts = state.mine.data() + 1](int64_t id) { ++counts[id]; });
}

check::Matrix gather(State& state, Group& group, Objective objective) {
  const balance::Solver& solver = state.solver;
  const uint64_t digest = mesh::Digest()
                              .add_bytes(solver.expert_of.data(), solver.slots * sizeof(int32_t))
                              .add(solver.ranks, objective)
                              .value();
  state.mine[0] = static_cast<int64_t>(digest | 1);
  state.exchange.open(&group, 1, message_bytes(state));
  std::copy(state.mine.begin(), state.mine.end(), state.exchange.outgoing<int64_t>(0));
  state.exchange.run();
  for (int rank = 0; rank < group.size(); ++rank) {
    if (const int64_t theirs = *state.exchange.incoming<int64_t>(rank); theirs != state.mine[0]) {
      check::fail("route", "rank ", rank,
                  theirs == 0 ? " was given a bad argument; its own error names it"
                              : " has another placement or objective");
    }
  }
  return check::Matrix(View(state.exchange.incoming<int64_t>(0) + 1, {group.size(), solver.experts},
                            {solver.experts + 1, 1}));
}

// Each source first fills its own rank's slots. What is left of the sources then fills what is
// left of the slots, both in order. Every rank works out the same deal, and keeps its own part.
// Row r of `counts` is the source on rank first_rank + r.
void deal(State& state, const check::Matrix& counts, int64_t first_rank, int64_t me) {
  balance::Solver& solver = state.solver;
  const int per_rank = solver.slots / solver.ranks;
  const bool is_rank = first_rank + me < solver.ranks;
  int32_t hands = 0;
  for (int expert = 0; expert < solver.experts; ++expert) {
    const std::span<const int32_t> slots = solver.slots_of(expert);
    int64_t wanted = state.mine[expert + 1];
    int64_t before = state.before[expert];  // What the sources ahead of this one have left to send.
    const int32_t first_hand = hands;
    const auto hand = [&](int32_t slot, int64_t amount) {
      state.hands[hands] = {amount, slot, hands + 1};
      hands += amount > 0 ? 1 : 0;
      wanted -= amount;
    };
    int64_t own = 0;
    for (size_t copy = 0; copy < slots.size(); ++copy) {
      const int32_t slot = slots[copy];
      const int64_t row = slot / per_rank - first_rank;
      if (copy == 0 || solver.rank_of[slots[copy - 1]] != solver.rank_of[slot]) {
        own = row >= 0 && row < counts.rows ? static_cast<int64_t>(counts.real(row, expert)) : 0;
      }
      const int64_t local = std::min(own, solver.quotas[slot]);
      own -= local;
      solver.quotas[slot] -= local;
      before -= row < me ? local : 0;
      hand(slot, is_rank && row == me ? local : 0);
    }
    for (const int32_t slot : slots) {
      hand(slot, std::clamp<int64_t>(solver.quotas[slot] - before, 0, wanted));
      before = std::max<int64_t>(before - solver.quotas[slot], 0);
    }
    state.cursors[expert + 1] = state.hands[first_hand];  // Never read if the expert has no hand.
  }
  state.cursors[0] = {std::numeric_limits<int64_t>::max(), -1, 0};
}

[[gnu::noinline]] void take_next_hand(const State& state, State::Cursor& cursor) {
  cursor = state.hands[cursor.next];
  --cursor.left;
}

template <class Id>
[[gnu::noinline]] void hand_out(State& state, const cpu::Numbers ids, Id* slots, int64_t stride) {
  State::Cursor* const cursors = state.cursors.data() + 1;
  LOTCAST_UNROLL
  for (int64_t i = 0; i < ids.size; ++i) {
    State::Cursor& cursor = cursors[static_cast<const Id*>(ids.data)[i * ids.stride]];
    if (--cursor.left < 0) [[unlikely]] {
      take_next_hand(state, cursor);
    }
    slots[i * stride] = cursor.slot;
  }
}

// Sums the sources' counts, and those of the sources ahead of this one.
void add_up(State& state, const check::Matrix& counts, int64_t me) {
  std::fill(state.counts.begin(), state.counts.end(), 0);
  for (int64_t row = 0; row < counts.rows; ++row) {
    balance::read_counts("route", counts, row, state.source.data());
    if (row == me) {
      state.before = state.counts;
      if (!std::equal(state.source.begin(), state.source.end(), state.mine.begin() + 1)) {
        check::fail("route", "row ", me, " of counts must be the count of these ids, but is not");
      }
    }
    std::transform(state.source.begin(), state.source.end(), state.counts.begin(),
                   state.counts.begin(), std::plus<>());
  }
  if (std::accumulate(state.counts.begin(), state.counts.end(), 0.0) >= 0x1p62) {
    check::fail("route", "counts must sum to less than 2^62");
  }
}

void check_sources(const RouteOptions& options, const balance::Solver& solver) {
  if (options.group != nullptr && (options.counts.present || options.rank)) {
    check::fail("route", "group takes the place of counts and rank, so they must be absent");
  }
  if (options.counts.present) {
    balance::require_shape("route", "counts", options.counts,
                           {std::min(options.counts.shape[0], balance::kMaxSlots), solver.experts});
  }
  const int64_t sources = options.counts.present ? options.counts.shape[0] : solver.ranks;
  const int64_t rank = options.rank.value_or(options.counts.present ? -1 : 0);
  if (rank < 0 || rank >= sources) {
    check::fail("route", "rank must be in [0, ", sources, "), but is ",
                options.rank ? check::text(rank) : "absent");
  }
}

}  // namespace

void Balancer::count(const View& ids, std::optional<int64_t> valid_rows, const MutableView& out) {
  const std::lock_guard turn(state_->turn);
  const check::Output<int64_t> counts("count", "out", out, {experts()}, 1);
  count_into(*state_, {"count", ids, valid_rows, experts()});
  for (int expert = 0; expert < experts(); ++expert) {
    counts(expert) = state_->mine[expert + 1];
  }
}

void Balancer::refuse(Group& group) noexcept {
  try {
    mesh::Exchange exchange;
    exchange.open(&group, 1, message_bytes(*state_));
    exchange.run();
  } catch (...) {
    // The error that led here is the one to report.
  }
}

void Balancer::route(const View& ids, const RouteOptions& options, const MutableView& out) {
  State& state = *state_;
  const std::lock_guard turn(state.turn);
  std::optional<balance::Ids> checked;
  try {
    checked.emplace("route", ids, options.valid_rows, experts());
    checked->require_output(out);
    check_sources(options, state.solver);
  } catch (const std::invalid_argument&) {
    if (options.group != nullptr) {
      refuse(*options.group);
    }
    throw;
  }
  count_into(state, *checked);
  const bool alone = options.group == nullptr && !options.counts.present;
  const check::Matrix counts = options.group != nullptr
                                   ? gather(state, *options.group, options.objective)
                               : alone ? check::Matrix(View(state.mine.data() + 1, {experts()}))
                                       : check::Matrix(options.counts);
  const int64_t me = options.group != nullptr ? options.group->rank() : alone ? 0 : *options.rank;
  add_up(state, counts, me);
  state.solve(options.objective);
  deal(state, counts, alone ? options.rank.value_or(ranks()) : 0, me);
  checked->write_runs(out, [&](const cpu::Numbers& run, int64_t, auto* slots) {
    hand_out(state, run, slots, out.strides.back());
  });
}

}  // namespace lotcast
