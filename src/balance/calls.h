// The balancing calls as a back end receives them. Shapes, types and outputs have been checked.
// The values in the arrays have not, since only the back end may be able to read them.
#pragma once

#include "balance/exact/deal.h"
#include "balance/exact/split.h"
#include "balance/id_array.h"
#include "balance/lp/program.h"
#include "balance/lp/replicas.h"

namespace lotcast::balance {

struct SolveCall {
  arrays::Matrix counts;
  Objective objective;
  SplitWriter out;
};

struct CountCall {
  IdArray ids;
  PerRow valid_rows;
  arrays::Output<int64_t> out;
};

struct RouteCall {
  IdArray ids, out;
  PerRow valid_rows;
  Objective objective;
  // If `sources.counts` is absent, the group gathers it. With no group, only these ids count.
  Sources sources;
  Group* group;
};

// In a route, each rank sends the others its route_digest and then its count for each expert.
inline size_t route_message_bytes(int64_t experts) {
  return (experts + 1) * sizeof(int64_t);
}

// Views the counts in all ranks' messages as `[ranks, experts]`. Each rank's digest lies just
// before its row, at column -1.
inline arrays::Matrix gathered_counts(const int64_t* messages, int64_t ranks, int64_t experts) {
  return arrays::Matrix(View(messages + 1, {ranks, experts}, {experts + 1, 1}));
}

struct ProgramCall {
  arrays::Matrix loads;
  ProgramWriter out;
};

// The call of Balancer::probabilities_from.
struct SharesCall {
  arrays::Matrix x, loads;
  ShareWriter out;
};

struct DispatchCall {
  IdArray ids, out;
  Replicas replicas;
  DispatchOptions options;  // Its random_vals, if any, are shaped like the ids.
};

// A back end that does not wait for its work cannot throw on a bad value. It sets one of these
// bits, which Balancer::check reads and clears.
enum Fault : uint32_t {
  kBadId = 1,
  kBadCounts = 2,
  kForeignCounts = 4,  // This rank's row of counts does not match its ids.
  kRanksDisagree = 8,
  kBadSolution = 16,
  kOutgrown = 32,  // An update has changed a shape that a captured GPU graph depends on.
  kBadDispatch = 64,
  kBadValidRows = 128,
};

}  // namespace lotcast::balance
