// What a Balancer holds.
#pragma once

#include <mutex>

#include "backend/device.h"

namespace lotcast::api {

// Its sizes, like max_copies and updates, are read without the lock, while another thread may
// replace the solver.
struct BalancerState : balance::GraphLayout {
  explicit BalancerState(balance::Solver placed)
      : GraphLayout(placed), max_copies(placed.max_copies()), solver(std::move(placed)) {}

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

  // The lock that guards the solver and the layers. A fork during a call may leave the host's layer
  // half resized, so the child process leaks it and loads another. The solver's placement stays
  // whole, since `update` blocks forks while it replaces the solver.
  std::mutex& turn() {
    return turn_.get([this] { std::construct_at(&on_host, load_on_host()); });
  }

  std::atomic<int> max_copies;
  std::atomic<uint64_t> updates = 0;
  balance::Solver solver;
  std::optional<int64_t> fixed_width;  // The constructor's max_copies, if it was given.
  std::unique_ptr<backend::Layer> on_host = load_on_host();
  std::unique_ptr<backend::Layer> on_gpu;
  int gpu = kHost;  // The index of the GPU that holds `on_gpu`.

 private:
  std::unique_ptr<backend::Layer> load_on_host() {
    return backend::default_at("Balancer", {}).load(solver);
  }

  parallel::ForkSafe<std::mutex> turn_;
};

// Runs a call that sizes its own results and then fills them. If another thread updates the
// placement in between, the results may have the wrong shape, so the call is tried again.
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
