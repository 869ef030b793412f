// The one door to the back ends. A call runs on the back end that holds its first array.
#pragma once

#include <memory>
#include <vector>

#include "backend/memory.h"
#include "balance/calls.h"
#include "balance/exact/solver.h"
#include "balance/lp/lp_batch.h"
#include "sampling/call.h"
#include "sampling/row_steps.h"

namespace lotcast::backend {

// One Balancer's placement on one back end. Its calls take turns.
class Layer {
 public:
  virtual ~Layer() = default;

  // For a layer that has a copy: the Balancer's solver is about to become `next`.
  virtual void update(const balance::Solver& /*next*/) {}
  // Waits for the layer's work, and returns and clears its balance::Fault bits.
  virtual uint32_t take_faults() { return 0; }

  virtual void solve(const balance::SolveCall& call, Location where) = 0;
  virtual void count(const balance::CountCall& call, Location where) = 0;
  virtual void route(const balance::RouteCall& call, Location where) = 0;
  virtual void linear_program(const balance::ProgramCall& call, Location where) = 0;
  virtual void probabilities_from(const balance::SharesCall& call, Location where) = 0;
};

// Any number of threads may use one at once.
class Backend {
 public:
  virtual ~Backend() = default;

  // sample, sample_from_probs or verify.
  virtual void run(const sampling::Call& call, const sampling::DrawWriter& out, Memory& memory) = 0;
  // score or probabilities.
  virtual void run(const sampling::Call& call, const sampling::ValuesWriter<float>& out,
                   Memory& memory) = 0;
  // kept.
  virtual void run(const sampling::Call& call, const sampling::ValuesWriter<int32_t>& out,
                   Memory& memory) = 0;
  // How much of a caller's buffer any call may need. A back end may instead use memory of its own.
  virtual size_t buffer_bytes(const SamplerConfig& /*config*/) const { return 0; }

  // The solver outlives the layer, which may work in its arrays.
  virtual std::unique_ptr<Layer> load(balance::Solver& solver) = 0;
  virtual void dispatch_probability(const balance::DispatchCall& call, Location where) = 0;
  virtual void solve_lp(const balance::LpBatch& batch, Location where) = 0;
  // As Layer::take_faults, for dispatch_probability, which belongs to no layer.
  virtual uint32_t take_faults() { return 0; }

  // Takes part in one all-gather with so many zero bytes, which is how a rank refuses a call.
  // Returns all ranks' messages, or nothing if the back end cannot wait for them now.
  virtual std::vector<std::byte> gather_zeros(Group& group, size_t bytes, Location where) = 0;
  // Copies some of the back end's memory to the host, after the work that is queued there.
  virtual void read(std::span<std::byte> to, const void* from, Location where) = 0;
  // Waits for all of its work.
  virtual void finish() {}
};

}  // namespace lotcast::backend
