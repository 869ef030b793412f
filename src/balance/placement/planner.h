// The planner's entry points, which make or revise one layer's placement.
#pragma once

#include "balance/placement/packing.h"
#include "lotcast/balance.h"

namespace lotcast::balance {

struct Sizes {
  int experts, slots, ranks, nodes, groups;
};

// Scales the loads to a sum in [1, 2), as the calls below need. All zeros become equal loads.
Loads normalised(Loads loads);

// Packs the groups of experts onto nodes, and then each node's experts onto its ranks.
Packing plan_layer(const Loads& loads, const Sizes& sizes, PlacementPolicy policy);

// Returns the best of three choices: `previous`, `previous` with a few experts swapped, and a new
// plan. An `idle` layer has had no load, and so gives no reason to move.
Packing revise_layer(const Packing& previous, const Loads& loads, bool idle, const Sizes& sizes,
                     PlacementPolicy policy);

}  // namespace lotcast::balance
