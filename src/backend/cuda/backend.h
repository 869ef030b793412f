// The CUDA back end. Sampling and balancing add work to the caller's stream without waiting for it,
// except when a sharded call must learn its shards' widths (rounds.cpp).
#pragma once

#include <atomic>

#include "backend/backend.h"
#include "backend/cuda/queue.h"

namespace lotcast::cuda {

using backend::Memory;
using sampling::Call;
using sampling::DrawWriter;
using sampling::ValuesWriter;

class Backend final : public backend::Backend {
 public:
  explicit Backend(std::shared_ptr<Gpu> gpu) : gpu(std::move(gpu)) {}

  void run(const Call& call, const DrawWriter& out, Memory& memory) override;
  void run(const Call& call, const ValuesWriter<float>& out, Memory& memory) override;
  void run(const Call& call, const ValuesWriter<int32_t>& out, Memory& memory) override;

  std::unique_ptr<backend::Layer> load(balance::Solver& solver) override;
  void dispatch_probability(const balance::DispatchCall& call, Location where) override;
  void solve_lp(const balance::LpBatch& batch, Location where) override;
  uint32_t take_faults() override;

  std::vector<std::byte> gather_zeros(Group& group, size_t bytes, Location where) override;
  void read(std::span<std::byte> to, const void* from, Location where) override;
  void finish() override { gpu->finish(); }

  const std::shared_ptr<Gpu> gpu;

 private:
  // Until dispatch_probability has run, take_faults need not touch the GPU.
  std::atomic<bool> has_dispatched_ = false;
};

}  // namespace lotcast::cuda
