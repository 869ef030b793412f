// The interface that every back end implements. A call runs on the back end whose memory holds the
// call's first array.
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

// One Balancer's placement, loaded on one back end. The Balancer's lock serialises the calls.
class Layer {
 public:
  virtual ~Layer() = default;

  // Called just before the Balancer's solver becomes `next`, so that a layer with its own copy of
  // the placement can refresh that copy.
  virtual void update(const balance::Solver& /*next*/) {}
  // Waits for the layer's work, and returns and clears its balance::Fault bits.
  virtual uint32_t take_faults() { return 0; }

  virtual void solve(const balance::SolveCall& call, Location where) = 0;
  virtual void count(const balance::CountCall& call, Location where) = 0;
  virtual void route(const balance::RouteCall& call, Location where) = 0;
  virtual void linear_program(const balance::ProgramCall& call, Location where) = 0;
  virtual void probabilities_from(const balance::SharesCall& call, Location where) = 0;
};

// Runs checked calls on one CPU or GPU. Any number of threads may use a Backend at once.
class Backend {
 public:
  virtual ~Backend() = default;

  // Runs `sample`, `sample_from_probs` or `verify`.
  virtual void run(const sampling::Call& call, const sampling::DrawWriter& out, Memory& memory) = 0;
  // Runs `score` or `probabilities`.
  virtual void run(const sampling::Call& call, const sampling::ValuesWriter<float>& out,
                   Memory& memory) = 0;
  // Runs `kept`.
  virtual void run(const sampling::Call& call, const sampling::ValuesWriter<int32_t>& out,
                   Memory& memory) = 0;
  // The most bytes of SamplerConfig::buffer that a call within the config's limits can need. It is
  // 0 for a back end that works in memory of its own.
  virtual size_t buffer_bytes(const SamplerConfig& /*config*/) const { return 0; }

  // Makes a Layer for the solver's placement. The solver must outlive the layer, which may use the
  // solver's arrays as scratch.
  virtual std::unique_ptr<Layer> load(balance::Solver& solver) = 0;
  virtual void dispatch_probability(const balance::DispatchCall& call, Location where) = 0;
  virtual void solve_lp(const balance::LpBatch& batch, Location where) = 0;
  // As Layer::take_faults, for dispatch_probability, which belongs to no layer.
  virtual uint32_t take_faults() { return 0; }

  // Sends `bytes` zeros in one all-gather, which tells the other ranks that this one has failed
  // (see api/refusal.h). Returns all ranks' messages, or nothing if the back end cannot wait for
  // them now, as during a graph capture.
  virtual std::vector<std::byte> gather_zeros(Group& group, size_t bytes, Location where) = 0;
  // Copies some of the back end's memory to the host, after the work that is queued there.
  virtual void read(std::span<std::byte> to, const void* from, Location where) = 0;
  // Waits for all the work that this back end has queued.
  virtual void finish() {}
};

}  // namespace lotcast::backend
