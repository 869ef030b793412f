// Many threads on the same objects. The `threads` preset runs these under ThreadSanitizer.
#include <gtest/gtest.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "parallel/cores.h"
#include "parallel/threads.h"
#include "random_request.h"

namespace lotcast {
namespace {

template <class Body>
void on_threads(const Body& body) {
  std::vector<std::jthread> threads(4);
  for (int thread = 0; thread < std::ssize(threads); ++thread) {
    threads[thread] = std::jthread(body, thread);
  }
}

TEST(Threads, TakeTurnsOnOneSamplerAndShareNothingInTheFreeFunctions) {
  const std::vector<float> logits(20000);
  Sampler shared({.vocab_size = 20000});
  on_threads([&](int thread) {
    for (int position = 0; position < 100; ++position) {
      const SampleOptions options = {.top_p = 0.9, .seed = thread, .position = position};
      EXPECT_EQ(shared.sample(logits, options).tokens, sample(logits, options).tokens);
      position % 10 == thread ? shared.release() : void(shared.held_bytes());
    }
  });
}

TEST(Threads, TheLibrarysOwnGiveOneThreadsBits) {
  std::vector<float> logits(1 << 20);
  std::generate(logits.begin(), logits.end(), [n = 0]() mutable { return std::sin(n++); });
  const Device one = open_device({{.threads = 1}});
  const Device three = open_device({{.threads = 3}});
  const Layout layout({16, 1 << 16}, Mesh({4}), {Shard(1)});
  const DistributedArray<float> sharded = distribute(logits, layout);
  on_threads([&](int thread) {
    const Logits given =
        thread == 0 ? Logits(sharded)
                    : Logits(logits.data(), {1 << (2 * thread - 2), 1 << (22 - 2 * thread)});
    SampleOptions options = {.top_p = 0.9, .seed = 1, .position = 0, .logprobs = 2, .device = &one};
    const Draw expected = sample(given, options);
    options.device = &three;
    EXPECT_TRUE(same_bits(sample(given, options).logprobs, expected.logprobs));
  });
}

TEST(Threads, ALoopRunsEachIndexOnceWhoeverJoins) {
  for (int turn = 0; turn < 2000; ++turn) {
    const int threads = 2 + turn % 7;
    std::vector<int> runs(turn % 300);
    std::vector<int> per_thread(threads);  // Unguarded, so that the sanitizer sees a shared seat.
    parallel::parallel_for(threads, std::ssize(runs), [&](int thread, int64_t index) {
      ++runs[index];
      ++per_thread.at(thread);
    });
    ASSERT_EQ(runs, std::vector(runs.size(), 1));
  }
}

TEST(Threads, WorkersJoinALongLoopAndTheirErrorReachesTheCaller) {
  std::jthread([] {  // A new caller, which has no losses to repay.
    std::atomic<bool> joined = false;
    const auto body = [&](int thread, int64_t) {
      if (thread != 0) {
        joined = true;
        throw std::length_error("from a worker");
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(joined ? 0 : 10));
    };
    EXPECT_THROW(parallel::parallel_for(2, 2000, body), std::length_error);
  })
      .join();
}

TEST(Threads, TheQuotaIsTheTightestOfAnyGroupAboveThisOne) {
  const std::filesystem::path root = testing::TempDir() + "lotcast" + std::to_string(getpid());
  const auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const auto quota = [&](const char* memberships) {
    write("memberships", memberships);
    return parallel::cpu_quota(root / "memberships", root);
  };
  write("pod/cpu.max", "250000 100000\n");
  write("pod/task/cpu.max", "max 100000\n");
  write("cpu/cpu.cfs_quota_us", "50000\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota("0::/pod/task\n"), 2.5);
  EXPECT_EQ(quota("3:cpuset:/pod\n0::/\n"), std::nullopt);
  EXPECT_EQ(quota("2:cpu,cpuacct:/seen/from/the/host\n0::/\n"), 0.5);
  std::filesystem::remove_all(root);
}

TEST(Threads, ACallOnAClosingDeviceWorksOrIsRefused) {
  Device device = open_device();
  std::atomic<int> calls = 0;
  on_threads([&](int thread) {
    const auto call = [&] {
      while (true) {
        EXPECT_EQ(sample(std::vector{0.0F, 1.0F}, {.temperature = 0, .device = &device}).tokens[0],
                  1);
        if (++calls > 100 && thread < 2) {
          device.close();
        }
      }
    };
    EXPECT_THROW(call(), std::runtime_error);
  });
}

TEST(Threads, ARouteSeesOnePlacementOrTheOther) {
  const std::vector<int32_t> placements[] = {{0, 1, 2, 0}, {1, 0, 0, 2}};
  const std::vector<int32_t> ids = {1, 2, 1, 2};
  Balancer balancer(placements[0], 2);
  std::atomic<int> updates = 0;
  const std::jthread updater([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      balancer.update(placements[updates.fetch_add(1, std::memory_order_relaxed) % 2]);
    }
  });
  on_threads([&](int) {
    // Relaxed, so that the count itself orders nothing that the sanitizer should see.
    for (int turn = 0; turn < 200 || updates.load(std::memory_order_relaxed) < 200; ++turn) {
      std::vector<int32_t> slots(ids.size());
      balancer.route(ids, {}, slots);
      EXPECT_TRUE(slots == std::vector({1, 2, 1, 2}) || slots == std::vector({0, 3, 0, 3}));
      std::this_thread::yield();
      EXPECT_EQ(balancer.solve(std::vector{4, 2, 2}).peak, 4);
    }
  });
}

}  // namespace
}  // namespace lotcast
