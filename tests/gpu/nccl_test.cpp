// NCCL with one rank, which is all that one GPU can hold.
#include "lotcast/nccl.h"

#include "mirror.h"

namespace lotcast::test {
namespace {

TEST(Nccl, AGroupOfOneGivesTheUnshardedBits) {
  Mirror gpu(0);
  ncclComm_t communicator = nullptr;
  ASSERT_EQ(ncclCommInitAll(&communicator, 1, &gpu.location.gpu), ncclSuccess);
  NcclGroup group(communicator);
  const std::vector<float> row(5000);
  SampleOptions options = {.top_p = 0.9, .seed = 1, .position = 0, .logprobs = 3};
  const Draw expected = sample(row, options);
  options.group = &group;
  options.vocab_offset = 0;
  expect_same(gpu.draw({{5000}, 3, false}, [&](auto out) { sample(gpu.in(row), options, out); }),
              expected);
  EXPECT_EQ(ncclCommDestroy(communicator), ncclSuccess);
}

}  // namespace
}  // namespace lotcast::test
