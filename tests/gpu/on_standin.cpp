// The stand-in as the tests' machine, and the tests that only it can make.
#include <numeric>

#include "backend/cuda/kernels/teams.h"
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
  standin::run_grid({.threads = 64}, body, arguments);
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
