// Random requests on buffers of exactly their size, so that the sanitizers see any stray access.
#include <gtest/gtest.h>

#include "devices.h"
#include "random_request.h"

namespace lotcast {
namespace {

TEST(ExactCases, EveryTargetGivesTheStatedDistribution) {
  cases::each_exact(
      [](const auto& name, const auto& logits, SampleOptions options, const auto& wanted) {
        for (const Device& device : all_devices()) {
          options.device = &device;
          const std::vector<float> found = probabilities(logits, options).values;
          for (size_t id = 0; id < found.size(); ++id) {
            ASSERT_NEAR(found[id], wanted[id], 1e-5 * wanted[id]) << name << ", token " << id;
          }
        }
      });
}

TEST(RandomRequests, EveryTargetAndStorageTypeAgreesWithTheKeptSet) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    RandomRequest request(seed);
    const Dims shape = {RandomRequest::kRows, request.width};
    const Draw expected = sample({request.floats.data(), shape}, request.options);
    const Values<int32_t> mask = kept({request.floats.data(), shape}, request.options);
    for (const Device& device : all_devices()) {
      Sampler sampler({.vocab_size = request.width, .device = &device});
      const View logits(request.halves.data(), shape);
      const Draw draw = sampler.sample(logits, request.options);
      ASSERT_EQ(draw.tokens, expected.tokens);
      ASSERT_EQ(draw.top_tokens, expected.top_tokens);
      ASSERT_TRUE(same_bits(draw.logprobs, expected.logprobs));
      Values<float> scored = sampler.score(logits, draw.tokens, request.options);
      for (int64_t row = 0; row < shape[0]; ++row) {
        ASSERT_TRUE(draw.tokens[row] < 0 || scored.values[row] == draw.logprobs[row]);
      }
      ASSERT_EQ(sampler.kept(logits, request.options).values, mask.values);
    }
    const Values<float> probs = probabilities({request.floats.data(), shape}, request.options);
    const Draw from_probs = sample_from_probs({probs.values.data(), shape});
    for (int64_t row = 0; row < shape[0]; ++row) {
      for (const int32_t token : {expected.tokens[row], from_probs.tokens[row]}) {
        ASSERT_EQ(token >= 0, expected.status[row] == Status::ok);
        const int64_t word = row * mask_shape(shape).back() + token / 32;
        ASSERT_TRUE(token < 0 || (mask.values[word] >> token % 32 & 1) != 0);
      }
    }
  }
}

TEST(RandomRequests, AnyMeshGivesTheUnshardedBits) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    const RandomRequest request(seed);
    const Logits whole(request.floats.data(), {RandomRequest::kRows, request.width});
    const Layout layout({RandomRequest::kRows, request.width}, Mesh({2, seed % 7 + 1}),
                        {seed % 2 == 0 ? Shard(0) : Replicate(), Shard(-1)});
    const DistributedArray<float> sharded = distribute(request.floats, layout);
    ASSERT_EQ(distribute_like(request.floats, layout.shape, sharded).compose(), request.floats);
    const Draw expected = sample(whole, request.options);
    const Draw draw = sample(sharded, request.options);
    ASSERT_EQ(draw.tokens, expected.tokens);
    ASSERT_EQ(draw.ranks, expected.ranks);
    ASSERT_TRUE(same_bits(draw.top_logprobs, expected.top_logprobs));
    ASSERT_TRUE(same_bits(score(sharded, draw.tokens, request.options).values,
                          score(whole, draw.tokens, request.options).values));
  }
}

TEST(Shards, ARowWithTooManyContendersIsGatheredWhole) {
  std::vector<float> row = row_of_contenders();
  row.resize(200, -INFINITY);
  const SampleOptions options = {.top_p = 0.9, .seed = 1, .position = 0};
  EXPECT_EQ(sample(distribute(row, Layout({200}, Mesh({2}), {Shard(0)})), options).tokens,
            sample(row, options).tokens);
}

TEST(RandomRequests, VerifyAcceptsItsOwnDraws) {
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    const RandomRequest request(seed);
    const View logits(request.floats.data(), {1, 3, request.width});
    std::vector<int32_t> drafts = {-1, -1};
    Draw draw;
    for (int known = 0; known <= 2; ++known) {
      draw = verify(logits, {.tokens = {drafts.data(), {1, 2}}}, request.options);
      ASSERT_TRUE(draw.accepted[0] == known || draw.status[0] != Status::ok);
      std::copy_n(draw.tokens.begin(), 2, drafts.begin());
    }
    const std::vector<float> uniform(2 * request.width, 1.0F);
    const Draw rejected = verify(
        logits,
        {.tokens = {drafts.data(), {1, 2}}, .probs = {uniform.data(), {1, 2, request.width}}},
        request.options);
    ASSERT_EQ(rejected.tokens[0] >= 0, draw.tokens[0] >= 0);
  }
}

}  // namespace
}  // namespace lotcast
