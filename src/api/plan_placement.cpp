// plan_placement: checks the arguments, sums the loads over steps, and plans layers in parallel.
#include <bit>

#include "backend/device.h"
#include "balance/inputs.h"
#include "balance/placement/planner.h"
#include "parallel/float_mode.h"
#include "parallel/threads.h"

namespace lotcast {
namespace {

using balance::Loads;
using balance::Packing;
using balance::Sizes;

constexpr const char* kPlan = "plan_placement";

struct Layer {
  Loads loads;
  std::vector<int32_t> previous;  // The earlier placement, or empty if none was given.
};

Packing plan(const Layer& layer, const Sizes& sizes, PlacementPolicy policy) {
  const Loads loads = balance::normalised(layer.loads);
  if (layer.previous.empty()) {
    return plan_layer(loads, sizes, policy);
  }
  Packing previous(sizes.ranks, sizes.slots);
  for (int slot = 0; slot < sizes.slots; ++slot) {
    previous.put(slot / (sizes.slots / sizes.ranks), layer.previous[slot], 0);
  }
  const bool idle = *std::max_element(layer.loads.begin(), layer.loads.end()) == 0;
  return revise_layer(previous, loads, idle, sizes, policy);
}

Sizes check_sizes(const View& loads, const PlacementOptions& options) {
  arrays::require_sound(kPlan, "loads", loads);
  const int64_t experts = loads.shape.count > 0 ? loads.shape.back() : 0;
  if (experts < 1) {
    fail(kPlan, "loads must have shape [layers, experts], [steps, layers, experts] or ",
         "[experts], but has ", loads.shape);
  }
  balance::require_ranks(kPlan, options.slots, options.ranks);
  if (options.slots < experts || options.ranks > 4096) {
    fail(kPlan, "there must be a slot for each of ", experts, " experts, on at most ",
         "4096 ranks, but there are ", options.slots, " slots on ", options.ranks);
  }
  if (const int64_t layers = arrays::matrix_at(loads, 0).rows; layers > 4096) {
    fail(kPlan, "loads may have 4096 layers, but has ", layers);
  }
  // As in EPLB, groups are kept within nodes only if the nodes divide the groups.
  const bool by_node = options.nodes >= 1 && options.groups % options.nodes == 0;
  if (options.nodes < 1 || options.groups < 1 ||
      (by_node && (options.ranks % options.nodes != 0 || experts % options.groups != 0))) {
    fail(kPlan, "nodes must divide the ", options.ranks, " ranks and groups the ", experts,
         " experts, but they are ", options.nodes, " and ", options.groups);
  }
  const Sizes sizes = {static_cast<int>(experts), static_cast<int>(options.slots),
                       static_cast<int>(options.ranks),
                       by_node ? static_cast<int>(options.nodes) : 1,
                       by_node ? static_cast<int>(options.groups) : 1};
  if (sizes.slots / sizes.ranks > sizes.experts / sizes.nodes) {
    fail(kPlan, "a rank may have a slot for each of its node's ", sizes.experts / sizes.nodes,
         " experts, but has ", sizes.slots / sizes.ranks);
  }
  return sizes;
}

}  // namespace

std::vector<int32_t> plan_placement(const View& loads, const PlacementOptions& options) {
  const parallel::IeeeMode mode;
  const Sizes sizes = check_sizes(loads, options);
  const int64_t steps = loads.shape.count == 3 ? loads.shape[0] : 1;
  arrays::require_at(kPlan, "loads", loads.location.gpu, kHost);
  const int64_t layers = arrays::matrix_at(loads, 0).rows;
  if (options.previous.present) {
    balance::require_shape(kPlan, "previous", options.previous,
                           loads.shape.count == 1 ? Dims{sizes.slots} : Dims{layers, sizes.slots},
                           kHost);
  }
  // Scaling keeps the sum over steps finite, and a power of two adds no rounding error.
  const double scale = 1.0 / static_cast<double>(std::bit_ceil(static_cast<uint64_t>(steps)));
  std::vector<Layer> given(layers, {Loads(sizes.experts), {}});
  for (int64_t layer = 0; layer < layers; ++layer) {
    Loads& sums = given[layer].loads;
    for (int64_t step = 0; step < steps; ++step) {
      parallel::Interruptible::checkpoint(sizes.experts);
      const arrays::Matrix table = arrays::matrix_at(loads, step);
      for (int expert = 0; expert < sizes.experts; ++expert) {
        sums[expert] += balance::read_load(kPlan, "loads", table, layer, expert) * scale;
      }
    }
    if (options.previous.present) {
      given[layer].previous = balance::read_placement(
          kPlan, "previous", arrays::Matrix(options.previous), layer, sizes.experts);
    }
  }
  std::vector<int32_t> placement(layers * sizes.slots);
  parallel::parallel_for(default_device().state()->threads(), layers, [&](int, int64_t layer) {
    std::ranges::copy(plan(given[layer], sizes, options.policy).flat(),
                      placement.begin() + layer * sizes.slots);
  });
  return placement;
}

}  // namespace lotcast
