// Checks and dispatches dispatch_probability, which draws each token's replica at random.
#include "arrays/seeds.h"
#include "backend/device.h"
#include "balance/inputs.h"
#include "lotcast/balance.h"
#include "parallel/float_mode.h"

namespace lotcast {
namespace {

constexpr const char* kDispatch = "dispatch_probability";

// Views a flat array of one value per id in the shape of the ids. Any other array is unchanged.
View shaped_like(const View& ids, View values) {
  if (ids.shape.count == 2 && values.shape == Dims{ids.shape.product()}) {
    values.strides = {values.strides[0] * ids.shape[1], values.strides[0]};
    values.shape = ids.shape;
  }
  return values;
}

}  // namespace

void dispatch_probability(const View& ids, const View& probabilities, const View& replicas,
                          const DispatchOptions& options, const MutableView& out) {
  const parallel::IeeeMode mode;
  const int gpu = ids.location.gpu;
  if (replicas.shape.count != 2 || replicas.shape[0] < 0 || replicas.shape[1] < 1 ||
      replicas.shape[0] > balance::kMaxSlots || replicas.shape[1] > balance::kMaxSlots) {
    fail(kDispatch, "replicas must have shape [experts, max_copies], but has ", replicas.shape);
  }
  arrays::require_readable(kDispatch, "replicas", replicas, gpu);
  balance::require_shape(kDispatch, "probabilities", probabilities, replicas.shape, gpu);
  const balance::Replicas given = {arrays::Matrix(probabilities), arrays::Matrix(replicas)};
  arrays::require_ids(kDispatch, "replicas", given.slots, balance::kMaxSlots);
  balance::require_router_ids(kDispatch, ids, {});
  arrays::each_seed_option(options, 0, arrays::PerRowChecker{kDispatch, 1, gpu});
  arrays::require_position(kDispatch, options);
  const View random_vals = shaped_like(ids, options.random_vals);
  if (random_vals.present) {
    balance::require_shape(kDispatch, "random_vals", random_vals, ids.shape, gpu);
    if (options.seed.present() || options.position.present() || options.stream.present()) {
      fail(kDispatch, "random_vals takes the place of seed, position and stream, so they ",
           "must be absent");
    }
  }
  const arrays::Outputs outputs = balance::require_slots_output(kDispatch, ids, out);
  outputs.require_apart("probabilities", probabilities);
  outputs.require_apart("replicas", replicas);
  outputs.require_apart("random_vals", random_vals);
  arrays::each_seed_option(options, 0,
                           [&](const arrays::Option& option, const PerRow& input, auto) {
                             outputs.require_apart(option.name, input);
                           });
  balance::DispatchCall call = {ids, View(out), given, options};
  call.options.random_vals = random_vals;
  if (!random_vals.present) {
    arrays::supply_entropy(call.options);
  }
  // The host runs even with no ids, because its back end is what checks the probabilities.
  if (ids.shape.product() > 0 || gpu == kHost) {
    backend::default_at(kDispatch, ids.location).dispatch_probability(call, ids.location);
  }
}

}  // namespace lotcast
