// Captured calls, and calls on several streams.
#include <set>

#include "mirror.h"

namespace lotcast::test {
namespace {

const std::vector<float> kFlat(4 * 5000);
const View kLogits(kFlat.data(), {4, 5000});

TEST(GpuGraphs, AReplayReadsThePositionAgain) {
  for_each_seed(2, [](Mirror& gpu, int) {
    std::vector<int64_t> positions(4);
    const MutableView there = gpu.in(positions);
    const View logits = gpu.in(kLogits);
    Draw draw;
    const DrawView out = gpu.out(draw.resize({kLogits.shape, {}, false}));
    const auto replay = capture(gpu.location.stream, [&] {
      sample(logits, {.top_p = 0.9, .seed = 3, .position = View(there)}, out);
    });
    for (int step = 1; step < 4; ++step) {
      positions.assign(4, step);
      gpu.send(there, positions);
      replay();
      gpu.fetch();
      expect_same(draw, sample(kLogits, {.top_p = 0.9, .seed = 3, .position = step}));
    }
  });
}

TEST(GpuGraphs, EachReplayWithoutASeedIsFresh) {
  Mirror gpu(0);
  const View logits = gpu.in(kLogits);
  Draw draw;
  const DrawView out = gpu.out(draw.resize({kLogits.shape, {}, false}));
  const auto replay = capture(gpu.location.stream, [&] { sample(logits, {}, out); });
  std::set<std::vector<int32_t>> seen;
  for (int step = 0; step < 5; ++step) {
    replay();
    gpu.fetch();
    seen.insert(draw.tokens);
  }
  EXPECT_EQ(seen.size(), 5);
}

TEST(GpuGraphs, WhatAReplayCouldNotReadAgainIsRefused) {
  Mirror gpu(0);
  const View logits = gpu.in(kLogits);
  Draw draw;
  const DrawView out = gpu.out(draw.resize({kLogits.shape, {}, false}));
  const std::vector<float> temperatures(4, 1);
  capture(gpu.location.stream, [&] {
    EXPECT_THROW(sample(logits, {.seed = 3, .position = 0}, out), std::invalid_argument);
    EXPECT_THROW(sample(logits, {.temperature = temperatures}, out), std::invalid_argument);
  });
}

TEST(GpuGraphs, ACapturedRouteFollowsAnUpdate) {
  Mirror gpu(0);
  Balancer balancer(std::vector{0, 1, 1, 2}, 2);
  const std::vector<int32_t> ids = {0, 0, 0, 0, 1, 2};
  std::vector<int32_t> slots(ids.size());
  std::vector<int32_t> expected(ids.size());
  const View there = gpu.in(ids);
  const MutableView out = gpu.out(MutableView(slots));
  const auto replay = capture(gpu.location.stream, [&] { balancer.route(there, {}, out); });
  for (const std::vector<int32_t>& placement : {std::vector{0, 1, 2, 0}, {2, 2, 0, 1}}) {
    balancer.update(gpu.in(placement));
    replay();
    gpu.fetch();
    balancer.route(ids, {}, expected);
    EXPECT_EQ(slots, expected);
  }
}

TEST(GpuGraphs, AGraphOutlivesItsBalancer) {
  Mirror gpu(0);
  const std::vector<int32_t> ids = {2, 0, 1};
  std::vector<int32_t> slots(ids.size());
  const View there = gpu.in(ids);
  const MutableView out = gpu.out(MutableView(slots));
  std::optional<Balancer> balancer(std::in_place, gpu.in(std::vector{1, 2, 0}), 3);
  const auto replay = capture(gpu.location.stream, [&] { balancer->route(there, {}, out); });
  balancer.reset();
  gpu.in(std::vector<int32_t>(30));  // This would take the place of freed tables.
  replay();
  gpu.fetch();
  EXPECT_EQ(slots, (std::vector{1, 2, 0}));
}

TEST(GpuGraphs, AShapeThatAnUpdateOutgrowsIsReported) {
  Mirror gpu(0);
  Balancer balancer(std::vector{0, 0, 1, 1}, 2);
  Split split = balancer.solve(std::vector{3, 4});
  const SplitView out = {gpu.in(split.quotas), gpu.in(split.rank_loads),
                         gpu.in(View(&split.peak, Dims())),
                         gpu.in(View(split.probabilities.data(), {2, 2}))};
  const View counts = gpu.in(std::vector{3, 4});
  const auto replay =
      capture(gpu.location.stream, [&] { balancer.solve(counts, Objective::tokens, out); });
  balancer.update(std::vector{0, 1, 1, 1});
  replay();
  EXPECT_THROW(balancer.check(), std::domain_error);
}

TEST(GpuStreams, OneSamplerServesTwoStreamsAtOnce) {
  Mirror streams[] = {Mirror(gpus().back()), Mirror(gpus().back())};
  Sampler sampler({.vocab_size = 5000});
  const std::vector<int32_t> history(100000, 17);
  Draw draws[2];
  const auto options = [&](int seed) {
    return SampleOptions{.seed = seed, .position = 0, .history = history, .presence_penalty = -6};
  };
  for (const int i : {0, 1}) {
    sampler.sample(streams[i].in(kLogits), options(i),
                   streams[i].out(draws[i].resize({kLogits.shape, {}, false})));
  }
  for (const int i : {0, 1}) {
    streams[i].fetch();
    expect_same(draws[i], sample(kLogits, options(i)));
  }
}

}  // namespace
}  // namespace lotcast::test
