// The CPU back end. The .cpp files in this folder each implement a few of its calls.
#pragma once

#include "backend/backend.h"
#include "backend/cpu/kernels.h"

namespace lotcast::cpu {

using backend::Memory;
using sampling::Call;
using sampling::DrawWriter;
using sampling::ValuesWriter;

class Backend final : public backend::Backend {
 public:
  Backend(const Kernels& kernels, int64_t threads) : kernels(kernels), threads(threads) {}

  void run(const Call& call, const DrawWriter& out, Memory& memory) override;
  void run(const Call& call, const ValuesWriter<float>& out, Memory& memory) override;
  void run(const Call& call, const ValuesWriter<int32_t>& out, Memory& memory) override;
  size_t buffer_bytes(const SamplerConfig& config) const override;

  std::unique_ptr<backend::Layer> load(balance::Solver& solver) override;
  void dispatch_probability(const balance::DispatchCall& call, Location where) override;
  void solve_lp(const balance::LpBatch& batch, Location where) override;

  std::vector<std::byte> gather_zeros(Group& group, size_t bytes, Location where) override;
  void read(std::span<std::byte> to, const void* from, Location where) override;

  const Kernels& kernels;  // For the device's SIMD target.
  const int64_t threads;   // The device's setting, for parallel::thread_count.
};

}  // namespace lotcast::cpu
