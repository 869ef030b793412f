#include "backend/cuda/gpu_tables.h"

#include <mutex>
#include <set>

#include "backend/device.h"

namespace lotcast::balance {
namespace {

cuda::Tables sizes_of(const Solver& solver) {
  return {solver.experts, solver.slots, solver.ranks, nullptr, nullptr};
}

std::vector<int32_t> words_of(const Solver& solver) {
  std::vector<int32_t> words(sizes_of(solver).size());
  const balance::Graph to = sizes_of(solver).graph_in(words.data());
  const auto put = [](const std::vector<int32_t>& from, const int32_t* place) {
    std::copy(from.begin(), from.end(), const_cast<int32_t*>(place));
  };
  put(solver.expert_of, to.expert_of);
  put(solver.rank_of, to.rank_of);
  put(solver.expert_first, to.expert_first);
  put(solver.expert_slots, to.expert_slots);
  put(solver.replicated, to.replicated);
  put(solver.rank_first, to.rank_first);
  put(solver.rank_slots, to.rank_slots);
  words[0] = static_cast<int32_t>(solver.replicated.size());
  words[1] = solver.max_copies;
  return words;
}

constexpr std::pair<cuda::Fault, const char*> kCauses[] = {
    {cuda::kBadId, "an id was not an expert or -1, and was routed to -1"},
    {cuda::kBadValidRows, "valid_rows was not in [0, the rows of ids], so none counted"},
    {cuda::kBadCounts, "counts were negative, not finite, not whole or too large"},
    {cuda::kForeignCounts, "this rank's row of counts was not the count of its ids"},
    {cuda::kRanksDisagree, "another rank had another placement or objective"},
    {cuda::kBadSolution, "x was not a solution"},
    {cuda::kOutgrown, "an update changed a shape that a captured call writes; capture it again"},
    {cuda::kBadDispatch,
     "dispatch_probability gave -1 for a bad id, replica, probability, random value or position"},
};

uint32_t take_faults(cuda::Gpu& gpu, uint32_t* word) {
  uint32_t found = 0;
  const uint32_t none = 0;
  gpu.finish();
  gpu.copy(&found, word, sizeof found, nullptr);
  gpu.copy(word, &none, sizeof none, nullptr);
  return found;
}

std::set<cuda::Gpu*> dispatchers;
parallel::ForkSafe<std::mutex> dispatchers_turn;

}  // namespace

cuda::Queue GpuTables::open(const char* operation, const Solver& solver, const Location& where) {
  if (gpu_ != nullptr) {
    arrays::require_at(operation, "a Balancer's arrays", where.gpu, gpu_->index);
    return {operation, *gpu_, where.stream};
  }
  cuda::Gpu& gpu = backend::default_gpu(operation, where.gpu);
  std::vector<int32_t> words = words_of(solver);
  words.push_back(0);
  memory_ = gpu.allocate(std::as_bytes(std::span(words)));
  tables_ = sizes_of(solver);
  tables_.words = reinterpret_cast<const int32_t*>(memory_.get());
  tables_.faults = reinterpret_cast<uint32_t*>(memory_.get()) + tables_.size();
  gpu_ = &gpu;
  return {operation, gpu, where.stream};
}

void GpuTables::update(const Solver& solver) {
  if (gpu_ != nullptr) {
    const std::vector<int32_t> words = words_of(solver);
    gpu_->finish();
    gpu_->copy(memory_.get(), words.data(), words.size() * sizeof(int32_t), nullptr);
  }
}

uint32_t* dispatch_faults(cuda::Gpu& gpu) {
  const std::lock_guard lock(dispatchers_turn.get());
  dispatchers.insert(&gpu);
  return &gpu.counters()->dispatch_faults;
}

void GpuTables::check() {
  uint32_t faults = gpu_ != nullptr ? take_faults(*gpu_, tables_.faults) : 0;
  const std::lock_guard lock(dispatchers_turn.get());
  for (cuda::Gpu* gpu : dispatchers) {
    faults |= take_faults(*gpu, &gpu->counters()->dispatch_faults);
  }
  std::string causes;
  for (const auto& [fault, cause] : kCauses) {
    causes += (faults & fault) != 0 ? text(causes.empty() ? "" : "; ", cause) : "";
  }
  if (faults != 0) {
    fail<std::domain_error>("check", causes);
  }
}

}  // namespace lotcast::balance
