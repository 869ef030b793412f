// Plans one layer.
#pragma once

#include "balance/placement/packing.h"
#include "lotcast/balance.h"

namespace lotcast::balance {

struct Sizes {
  int experts, slots, ranks, nodes, groups;
};

// With a sum in [1, 2), as the calls below need them. No load at all is planned as an even one.
Loads normalised(Loads loads);

// Groups onto nodes, then each node's experts onto its ranks.
Packing plan_layer(const Loads& loads, const Sizes& sizes, PlacementPolicy policy);

// The best of `previous`, that with a few experts swapped, and a new plan. An idle layer has had
// no load, and so gives no reason to move.
Packing revise_layer(const Packing& previous, const Loads& loads, bool idle, const Sizes& sizes,
                     PlacementPolicy policy);

}  // namespace lotcast::balance
