// The stand-in as the tests' machine, and the tests that only it can make.
#include <numeric>

#include "backend/cuda/kernels/race.h"
#include "backend/cuda/policy.h"
#include "mirror.h"
#include "standin.h"

namespace lotcast::test {

std::vector<int> gpus() {
  return {0, 1};
}

void* new_stream() {
  static char streams[1 << 12];
  static int made = 0;
  return &streams[made++];
}

std::function<void()> capture(void* stream, const std::function<void()>& calls) {
  standin_begin_capture(stream);
  calls();
  standin_end_capture(stream);
  return [stream] { standin_replay(stream); };
}

namespace {

void run(standin::Body body, const void* arguments = nullptr) {
  standin::run_grid({}, body, arguments);
}

TEST(StandinDeathTest, StopsAKernelThatBreaksARule) {
  using namespace cuda;
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(run([](const void*) { thread_index() < 31 ? sync_warp() : void(); }),
               "went elsewhere");
  EXPECT_DEATH(run([](const void*) { sync_cta(thread_index() % 2); }), "another line");
  EXPECT_DEATH(run([](const void*) { load_vector(shared_memory() + 4); }), "not aligned");
  EXPECT_DEATH(run([](const void*) { shared_memory()[kHeaderBytes] = {}; }), "");
  const std::vector<float> row(4);
  EXPECT_DEATH(sample(Mirror(0).in(row).at({})), "");
}

TEST(Standin, ShowsAMissingBarrier) {
  int stale = 0;
  // The order of the warps is random, and some orders hide the fault.
  for (int attempt = 0; attempt < 64; ++attempt) {
    run(
        [](const void* count) {
          auto* flags = reinterpret_cast<int*>(cuda::shared_memory());
          flags[cuda::thread_index()] = 1;
          cuda::sync_warp();
          *static_cast<int*>(const_cast<void*>(count)) +=
              flags[cuda::thread_index() ^ 32] != 1 ? 1 : 0;
        },
        &stale);
  }
  EXPECT_GT(stale, 0);
}

TEST(Standin, TopKWithTopPHasFewBarriers) {
  std::mt19937 random(0);
  // The first is long enough for a cluster.
  for (const int64_t width : {128256, 16000}) {
    Mirror gpu(0);
    const std::vector<float> row = cases::row(random, width, cases::all("shape").at("broad"));
    const SampleOptions options =
        gpu.in(SampleOptions{.top_k = 50, .top_p = 0.9, .seed = 1, .position = 2});
    standin::barriers = {};
    gpu.draw({{width}, {}, false}, [&](auto out) { sample(gpu.in(row), options, out); });
    EXPECT_GT(standin::barriers.cta, 0);
    EXPECT_LE(standin::barriers.cta, 8);
    EXPECT_EQ(standin::barriers.cluster, width == 128256 ? 2 : 0);
  }
}

TEST(Standin, EveryBatchThatCouldRunAtOnceDoes) {
  cuda::Gpu& gpu = gpu_at(0);
  for (int rows = 1; rows <= gpu.properties.multiprocessors; ++rows) {
    const cuda::Launch launch = cuda::launch_clusters(gpu, rows, cuda::kLargestCluster, 0);
    EXPECT_EQ(launch.ctas, rows * launch.cluster);
    EXPECT_LE(rows, gpu.clusters_at_once(launch.cluster)) << rows;
    EXPECT_GT(2 * launch.ctas, std::min(8 * rows, 128)) << rows;
  }
}

TEST(Standin, AQuickVariateIsWithinItsBound) {
  std::mt19937 random(0);
  // Shifts reach the uniforms that are next to 0 and to 1.
  const auto word = [&] {
    return static_cast<uint32_t>(random() >> random() % 33) ^ (random() % 2 == 0 ? 0 : ~0U);
  };
  for (uint32_t id = 0; id < 1000000; ++id) {
    const numerics::TokenBits bits = {word(), word(), word()};
    ASSERT_NEAR(cuda::quick_variate(bits, id) / numerics::variate(bits, id), 1, 0x1p-15);
  }
}

TEST(Standin, ACommonCallIsOneLaunchWithNoMemoryOrWait) {
  Mirror gpu(0);
  const std::vector<float> row(128256);
  const std::vector<int32_t> mask(row.size() / 32, -2);
  std::vector<int32_t> ids(1000);
  std::iota(ids.begin(), ids.end(), 0);
  const SampleOptions options = gpu.in(SampleOptions{.top_k = 50,
                                                     .top_p = 0.9,
                                                     .seed = 1,
                                                     .position = 2,
                                                     .logprobs = 5,
                                                     .allowed = mask,
                                                     .history = ids,
                                                     .repetition_penalty = 1.1,
                                                     .allowed_ids = ids});
  Draw draw;
  const DrawView out = gpu.out(draw.resize({{128256}, 5, false}));
  const View logits = gpu.in(row);
  Balancer balancer(gpu.in(ids), 8);
  const MutableView slots = gpu.out(ids);
  *standin_counts() = {};
  sample(logits, options, out);
  balancer.route(slots, {}, slots);
  const StandinCounts counts = *standin_counts();
  EXPECT_EQ(counts.launches, 2);
  EXPECT_EQ(counts.borrows + counts.allocations + counts.waits, 0);
  EXPECT_EQ(counts.last_stream, gpu.location.stream);
}

}  // namespace
}  // namespace lotcast::test
