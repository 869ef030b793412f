// Balancer::count and Balancer::route. A source is a rank whose tokens a route deals to slots.
#include "api/balancer_state.h"
#include "api/refusal.h"
#include "balance/inputs.h"

namespace lotcast {
namespace {

void check_sources(const RouteOptions& options, const balance::Solver& solver, int gpu) {
  if (options.group != nullptr && (options.counts.present || options.rank)) {
    fail("route", "group takes the place of counts and rank, so they must be absent");
  }
  const bool has_rows = options.counts.present && options.counts.shape.count == 2;
  const int64_t sources = has_rows ? options.counts.shape[0] : solver.ranks;
  if (options.counts.present) {
    balance::require_shape("route", "counts", options.counts,
                           {std::min(sources, balance::kMaxSlots), solver.experts}, gpu);
  }
  const int64_t rank = options.rank.value_or(options.counts.present ? -1 : 0);
  if (rank < 0 || rank >= sources) {
    fail("route", "rank must be in [0, ", sources, "), but is ",
         options.rank ? text(rank) : "absent");
  }
}

// With neither a group nor counts, the caller is the only source. If it names no rank either, it
// gets the rank after the last, so that no slot is local to it.
balance::Sources sources_of(const RouteOptions& options, int64_t ranks) {
  if (options.group != nullptr) {
    return {{}, 0, options.group->rank()};
  }
  const int64_t rank = options.rank.value_or(ranks);
  return options.counts.present ? balance::Sources{arrays::Matrix(options.counts), 0, rank}
                                : balance::Sources{{}, rank, 0};
}

}  // namespace

void Balancer::count(const View& ids, const PerRow& valid_rows, const MutableView& out) {
  const std::lock_guard turn(state_->turn());
  const arrays::Output<int64_t> counts("count", "out", out, {experts()}, 1, ids.location.gpu);
  balance::require_router_ids("count", ids, valid_rows);
  const arrays::Outputs outputs("count", {{"out", out}});
  outputs.require_apart("topk_ids", ids);
  outputs.require_apart("valid_rows", valid_rows);
  state_->layer("count", ids.location).count({ids, valid_rows, counts}, ids.location);
}

void Balancer::route(const View& ids, const RouteOptions& options, const MutableView& out) {
  const std::lock_guard turn(state_->turn());
  const auto call = [&](Group* group) {
    balance::require_router_ids("route", ids, options.valid_rows);
    const arrays::Outputs outputs = balance::require_slots_output("route", ids, out);
    check_sources(options, state_->solver, ids.location.gpu);
    outputs.require_apart("counts", options.counts);
    outputs.require_apart("valid_rows", options.valid_rows);
    state_->layer("route", ids.location)
        .route({ids, View(out), options.valid_rows, options.objective, sources_of(options, ranks()),
                group},
               ids.location);
  };
  api::call_or_refuse(options.group, call, [&](Group& group) { refuse(group, ids.location); });
}

void Balancer::refuse(Group& group, Location where) noexcept {
  try {
    backend::default_at("route", where)
        .gather_zeros(group, balance::route_message_bytes(experts()), where);
  } catch (...) {
    // The caller reports the error that made it refuse, which a second error must not hide.
  }
}

}  // namespace lotcast
