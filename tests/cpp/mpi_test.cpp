#include "lotcast/mpi.h"

#include <gtest/gtest.h>

#include <cmath>

#include "lotcast/lotcast.h"

namespace lotcast {
namespace {

class MpiEnvironment : public testing::Environment {
  void SetUp() override { MPI_Init(nullptr, nullptr); }
  void TearDown() override { MPI_Finalize(); }
};
[[maybe_unused]] const auto* const kMpi = testing::AddGlobalTestEnvironment(new MpiEnvironment);

TEST(Mpi, RanksGetTheUnshardedBitsOrAllGetAnError) {
  MpiGroup group(MPI_COMM_WORLD);
  const int64_t share = 1001;
  const int64_t width = share * group.size();
  std::vector<float> logits(4 * width);
  for (size_t i = 0; i < logits.size(); ++i) {
    logits[i] = std::round(8 * std::sin(static_cast<float>(i)));
  }
  const std::vector<int32_t> top_k = {0, 1, 50, 900};
  SampleOptions options = {.top_k = top_k, .top_p = 0.9, .seed = 4, .position = 2, .logprobs = 3};
  const Draw expected = sample({logits.data(), {4, width}}, options);

  options.group = &group;
  options.vocab_offset = share * group.rank();
  const View mine(logits.data() + *options.vocab_offset, {4, share}, {width, 1});
  const Draw draw = sample(mine, options);
  EXPECT_EQ(draw.tokens, expected.tokens);
  EXPECT_EQ(draw.logprobs, expected.logprobs);

  options.top_p = group.rank() == 1 ? 2.0 : 0.9;
  EXPECT_THROW(sample(mine, options), std::invalid_argument);
}

TEST(Mpi, AnIntercommunicatorIsRefused) {
  const int side = MpiGroup(MPI_COMM_WORLD).rank() % 2;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm across = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - side, 0, &across);
  EXPECT_THROW(MpiGroup{across}, std::invalid_argument);
}

}  // namespace
}  // namespace lotcast
