// What a Balancer holds.
#pragma once

#include <mutex>

#include "backend/device.h"

namespace lotcast::api {

struct BalancerState {
  explicit BalancerState(balance::Solver placed)
      : experts(placed.experts),
        slots(placed.slots),
        ranks(placed.ranks),
        max_copies(placed.max_copies()),
        solver(std::move(placed)) {}

  // The placement on the back end that holds these arrays. The first call on a GPU copies it there.
  backend::Layer& layer(const char* operation, Location where) {
    if (!where.on_gpu()) {
      return *on_host;
    }
    if (!on_gpu) {
      on_gpu = backend::default_at(operation, where).load(solver);
      gpu = where.gpu;
    }
    arrays::require_at(operation, "a Balancer's arrays", where.gpu, gpu);
    return *on_gpu;
  }

  // A call that a fork cut short may have left the host's layer half resized, so the child process
  // abandons it. The solver is safe, since `update` holds off a fork.
  std::mutex& turn() {
    return turn_.get([this] { std::construct_at(&on_host, load_on_host()); });
  }

  // These five are read without taking a turn, while another thread may replace the solver.
  const int experts, slots, ranks;
  std::atomic<int> max_copies;
  std::atomic<uint64_t> updates = 0;
  balance::Solver solver;
  std::optional<int64_t> fixed_width;
  std::unique_ptr<backend::Layer> on_host = load_on_host();
  std::unique_ptr<backend::Layer> on_gpu;
  int gpu = kHost;

 private:
  std::unique_ptr<backend::Layer> load_on_host() {
    return backend::default_at("Balancer", {}).load(solver);
  }

  parallel::ForkSafe<std::mutex> turn_;
};

// For a call that sizes its own results, and then fills them. If another thread's update comes in
// between, they may no longer fit, and it starts again.
template <class Call>
auto on_one_placement(const Balancer& balancer, const Call& call) {
  while (true) {
    const uint64_t updates = balancer.updates();
    try {
      return call();
    } catch (const std::invalid_argument&) {
      if (balancer.updates() == updates) {
        throw;
      }
    }
  }
}

}  // namespace lotcast::api
