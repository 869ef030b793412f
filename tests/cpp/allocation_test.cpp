#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <cstdlib>

#include "lotcast/lotcast.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

[[gnu::noinline]] void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new[](size_t bytes) {
  return operator new(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, size_t /*bytes*/) noexcept {
  operator delete(memory);
}
void operator delete[](void* memory) noexcept {
  operator delete(memory);
}
void operator delete[](void* memory, size_t /*bytes*/) noexcept {
  operator delete(memory);
}

namespace lotcast {
namespace {

TEST(Allocation, NoneAfterWarmUpWhateverTheLogitsBecome) {
  constexpr int64_t kWidth = 100000;
  std::vector<float> logits(4 * kWidth);
  const View view(logits.data(), {4, kWidth});
  const std::vector<int32_t> history = {1, 5, 5, 900};
  const std::vector<int32_t> top_k = {0, 1, 50, 30000};
  const SampleOptions options = {.top_k = top_k,
                                 .top_p = 0.9,
                                 .logprobs = 3,
                                 .logprobs_mode = LogprobsMode::processed,
                                 .history = history,
                                 .presence_penalty = 0.5};
  Sampler sampler({.vocab_size = kWidth});
  Draw draw;
  const DrawView out = draw.resize({view.shape, options.logprobs, false});
  const int64_t cold = allocations;
  sampler.sample(view, options, out);
  const int64_t warm = allocations;
  EXPECT_GT(warm, cold);
  for (int step = 1; step < 20; ++step) {
    for (size_t i = 0; i < logits.size(); ++i) {
      logits[i] = static_cast<float>(step) * std::sin(static_cast<float>(i));
    }
    sampler.sample(view, options, out);
  }
  EXPECT_EQ(allocations, warm);
}

TEST(Allocation, NoneOnShardsAfterWarmUpOrWithABuffer) {
  constexpr int64_t kWidth = 3000;
  const Layout layout({4, kWidth}, Mesh({2, 3}), {Shard(0), Shard(1)});
  std::vector<float> logits(4 * kWidth, -INFINITY);
  logits[0] = 0;  // So the warm-up has the least to exchange.
  DistributedArray<float> sharded = distribute(logits, layout);
  const std::vector<int32_t> top_k = {0, 1, 50, 900};
  const SampleOptions options = {.top_k = top_k, .top_p = 0.9, .logprobs = 3};
  std::vector<std::byte> buffer(Sampler::buffer_bytes({.vocab_size = kWidth}));
  for (const std::span<std::byte> memory : {std::span<std::byte>(), std::span(buffer)}) {
    Sampler sampler({.vocab_size = kWidth, .buffer = memory});
    Draw draw;
    const DrawView out = draw.resize({{4, kWidth}, options.logprobs, false});
    sampler.sample(distribute(logits, layout), options, out);
    const int64_t warm = allocations;
    for (int step = 1; step < 20; ++step) {
      for (std::vector<float>& shard : sharded.shards) {
        std::generate(shard.begin(), shard.end(), [n = step]() mutable { return std::sin(n++); });
      }
      sampler.sample(sharded, options, out);
    }
    EXPECT_EQ(allocations, warm);
    EXPECT_EQ(sampler.held_bytes() == 0, !memory.empty());
  }
}

TEST(Allocation, NoneInSolveOrRoute) {
  Balancer balancer(std::vector{0, 1, 0, 2}, 2);
  const std::vector<int32_t> ids = {0, 0, 0, 1, -1};
  std::vector<int32_t> slots(ids.size());
  Split split = balancer.solve(std::vector{0, 0, 0});
  const std::vector<int64_t> counts = {9, 1, 4};
  const int64_t before = allocations;
  balancer.solve(counts, Objective::tokens,
                 {split.quotas,
                  split.rank_loads,
                  {&split.peak, Dims()},
                  {split.probabilities.data(), {3, 2}}});
  balancer.route(ids, {}, slots);
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(split.peak, 7);
}

}  // namespace
}  // namespace lotcast
