// plan_placement: groups onto nodes, then each node's experts onto its ranks.
#include <atomic>
#include <set>

#include "balance/align.h"
#include "balance/connect.h"
#include "balance/drift.h"
#include "balance/inputs.h"
#include "device/float_mode.h"
#include "lotcast/balance.h"

namespace lotcast {
namespace {

using balance::Loads;
using balance::Packing;

constexpr const char* kOperation = "plan_placement";

struct Sizes {
  int experts, slots, ranks, nodes, groups;
};

// With a sum of 1. No load at all is planned as an even one.
Loads normalised(Loads loads) {
  const double most = *std::max_element(loads.begin(), loads.end());
  double total = 0;
  for (double& load : loads) {
    total += load = most > 0 ? load / most : 1;
  }
  std::transform(loads.begin(), loads.end(), loads.begin(), [&](double x) { return x / total; });
  return loads;
}

// The best of a few shapes of tree, tuned.
Packing pack_connected(const Loads& loads, int slots, int ranks) {
  balance::Drift drift(loads);
  const bool one_tree = slots - std::ssize(loads) + 1 >= ranks;
  std::optional<Packing> best;
  double lowest = INFINITY;
  for (const double copy_power : {0.8, 1.1, 1.6}) {
    for (const double most_shared : {0.75, 0.95, 1.25}) {
      for (int forest = 0; forest < (one_tree ? 1 : 2); ++forest) {
        const Packing packing =
            balance::Connector(loads, slots, ranks, {copy_power, most_shared, forest == 1}).pack();
        // The even split counts a little, so that an engine without the solver loses little.
        const double score = 0.9 * drift.score(packing, 64) + 0.1 * drift.even_score(packing);
        if (score < lowest) {
          lowest = score;
          best = packing;
        }
      }
    }
  }
  drift.tune(*best, 1, 0.002);
  return *best;
}

Packing plan_layer(const Loads& loads, const Sizes& sizes, PlacementPolicy policy) {
  const int group_size = sizes.experts / sizes.groups;
  Loads group_loads(sizes.groups);
  for (int expert = 0; expert < sizes.experts; ++expert) {
    group_loads[expert / group_size] += loads[expert];
  }
  Packing nodes = balance::pack_greedily(group_loads, std::vector(sizes.groups, 1), sizes.nodes);
  if (policy == PlacementPolicy::connected) {
    nodes.even_out(
        group_loads, [](int) { return true; }, 0, sizes.nodes, 1e-9);
  }
  const int slots = sizes.slots / sizes.nodes;
  const int ranks = sizes.ranks / sizes.nodes;
  Packing layer(sizes.ranks, sizes.slots);
  for (int node = 0; node < sizes.nodes; ++node) {
    const auto expert_at = [&](int i) {
      return nodes.held[node][i / group_size] * group_size + i % group_size;
    };
    Loads here(sizes.experts / sizes.nodes);
    for (int i = 0; i < std::ssize(here); ++i) {
      here[i] = loads[expert_at(i)];
    }
    const Packing packing =
        policy == PlacementPolicy::connected
            ? pack_connected(normalised(here), slots, ranks)
            : balance::pack_greedily(here, balance::count_copies(here, slots, slots, 1), ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      for (const int32_t i : packing.held[rank]) {
        layer.put(node * ranks + rank, expert_at(i), 0);
      }
    }
  }
  return layer;
}

// Whether every expert has a slot, none is twice on a rank, and each group is on one node.
bool keeps_the_rules(const Packing& packing, const Sizes& sizes) {
  std::set<int> experts;
  std::set<std::pair<int, int>> on_ranks;
  std::set<std::pair<int, int>> on_nodes;
  for (int rank = 0; rank < sizes.ranks; ++rank) {
    for (const int32_t expert : packing.held[rank]) {
      experts.insert(expert);
      on_ranks.emplace(rank, expert);
      on_nodes.emplace(rank / (sizes.ranks / sizes.nodes), expert / (sizes.experts / sizes.groups));
    }
  }
  return std::ssize(experts) == sizes.experts && std::ssize(on_ranks) == sizes.slots &&
         std::ssize(on_nodes) == sizes.groups;
}

// The best of the previous placement, that with some unshared experts swapped, and the new plan
// renumbered. A change must lower the peak by 0.5%, and by 3% more for the share of slots it moves.
Packing move_little(Packing fresh, const Packing& previous, const Loads& loads,
                    const Sizes& sizes) {
  balance::align(fresh, previous, sizes.experts, sizes.nodes);
  if (!keeps_the_rules(previous, sizes)) {
    return fresh;
  }
  balance::Drift drift(loads);
  std::vector<Packing> choices = {previous, fresh};
  Packing swapped = previous;
  for (int round = 0; round < 3; ++round) {
    drift.tune(swapped, sizes.nodes, 0.03);
    choices.push_back(swapped);
  }
  const std::vector<int32_t> before = previous.flat();
  Loads costs;
  for (const Packing& choice : choices) {
    const double moved = std::inner_product(before.begin(), before.end(), choice.flat().begin(),
                                            0.0, std::plus<>(), std::not_equal_to<>());
    const double toll = moved > 0 ? 0.005 + 0.03 * moved / sizes.slots : 0;
    costs.push_back(drift.score(choice, 128) * (1 + toll));
  }
  return choices[std::min_element(costs.begin(), costs.end()) - costs.begin()];
}

struct Layer {
  Loads loads;
  std::vector<int32_t> previous;  // Or empty.
};

Packing plan(const Layer& layer, const Sizes& sizes, PlacementPolicy policy) {
  const Loads loads = normalised(layer.loads);
  if (layer.previous.empty()) {
    return plan_layer(loads, sizes, policy);
  }
  Packing previous(sizes.ranks, sizes.slots);
  for (int slot = 0; slot < sizes.slots; ++slot) {
    previous.put(slot / (sizes.slots / sizes.ranks), layer.previous[slot], 0);
  }
  const bool idle = *std::max_element(layer.loads.begin(), layer.loads.end()) == 0;
  return idle && keeps_the_rules(previous, sizes)
             ? previous
             : move_little(plan_layer(loads, sizes, policy), previous, loads, sizes);
}

Sizes check_sizes(const View& loads, const PlacementOptions& options) {
  check::require_sound(kOperation, "loads", loads);
  const int64_t experts = loads.shape.count > 0 ? loads.shape.back() : 0;
  if (experts < 1) {
    check::fail(kOperation, "loads must have shape [layers, experts], [steps, layers, experts] or ",
                "[experts], but has ", loads.shape);
  }
  balance::require_ranks(kOperation, options.slots, options.ranks);
  if (options.slots < experts || options.ranks > 4096) {
    check::fail(kOperation, "there must be a slot for each of ", experts, " experts, on at most ",
                "4096 ranks, but there are ", options.slots, " slots on ", options.ranks);
  }
  if (const int64_t layers = check::matrix_at(loads, 0).rows; layers > 4096) {
    check::fail(kOperation, "loads may have 4096 layers, but has ", layers);
  }
  const bool by_node = options.nodes >= 1 && options.groups % options.nodes == 0;
  if (options.nodes < 1 || options.groups < 1 ||
      (by_node && (options.ranks % options.nodes != 0 || experts % options.groups != 0))) {
    check::fail(kOperation, "nodes must divide the ", options.ranks, " ranks and groups the ",
                experts, " experts, but they are ", options.nodes, " and ", options.groups);
  }
  const Sizes sizes = {static_cast<int>(experts), static_cast<int>(options.slots),
                       static_cast<int>(options.ranks),
                       by_node ? static_cast<int>(options.nodes) : 1,
                       by_node ? static_cast<int>(options.groups) : 1};
  if (sizes.slots / sizes.ranks > sizes.experts / sizes.nodes) {
    check::fail(kOperation, "a rank may have a slot for each of its node's ",
                sizes.experts / sizes.nodes, " experts, but has ", sizes.slots / sizes.ranks);
  }
  return sizes;
}

}  // namespace

std::vector<int32_t> plan_placement(const View& loads, const PlacementOptions& options) {
  const device::IeeeMode mode;
  const Sizes sizes = check_sizes(loads, options);
  const int64_t steps = loads.shape.count == 3 ? loads.shape[0] : 1;
  check::require_at(kOperation, "loads", loads.location.gpu, kHost);
  const int64_t layers = check::matrix_at(loads, 0).rows;
  if (options.previous.present) {
    balance::require_shape(kOperation, "previous", options.previous,
                           loads.shape.count == 1 ? Dims{sizes.slots} : Dims{layers, sizes.slots},
                           kHost);
  }
  std::vector<Layer> given(layers, {Loads(sizes.experts), {}});
  for (int64_t layer = 0; layer < layers; ++layer) {
    Loads& mean = given[layer].loads;
    for (int64_t step = 0; step < steps; ++step) {
      const check::Matrix table = check::matrix_at(loads, step);
      for (int expert = 0; expert < sizes.experts; ++expert) {
        mean[expert] += balance::read_load(kOperation, "loads", table, layer, expert) / steps;
      }
    }
    if (options.previous.present) {
      given[layer].previous = balance::read_placement(
          kOperation, "previous", check::Matrix(options.previous), layer, sizes.experts);
    }
  }
  std::vector<int32_t> placement(layers * sizes.slots);
  std::atomic<bool> exhausted = false;
  device::parallel_for(default_device().state()->threads(), layers, [&](int, int64_t layer) {
    try {
      std::ranges::copy(plan(given[layer], sizes, options.policy).flat(),
                        placement.begin() + layer * sizes.slots);
    } catch (const std::bad_alloc&) {
      exhausted = true;
    }
  });
  if (exhausted) {
    throw std::bad_alloc();
  }
  return placement;
}

}  // namespace lotcast
