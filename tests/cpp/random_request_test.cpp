// Random requests on buffers of exactly their size, so that the sanitizers see any stray access.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "devices.h"

namespace lotcast {
namespace {

class RandomRequest {
 public:
  explicit RandomRequest(int seed) : random_(seed) {
    width = pick({1, 3, 63, 64, 65, 127, 1023, 1025, 4099, 9001, 40000});
    const float spread = pick({0.0F, 0.1F, 1.0F, 6.0F, 1e30F});
    const double holes = pick({0.0, 0.0, 0.5, 0.99});
    for (int64_t i = 0; i < kRows * width; ++i) {
      const float z = spread * std::normal_distribution<float>()(random_);
      const bool hole = std::bernoulli_distribution(holes)(random_);
      halves.push_back(
          {static_cast<uint16_t>(std::bit_cast<uint32_t>(hole ? -INFINITY : z) >> 16)});
      floats.push_back(std::bit_cast<float>(uint32_t{halves.back().bits} << 16));
    }
    options = {.temperature = pick({0.0, 0.6, 1.0, 1.0, 9.0}),
               .top_k = pick({0, 0, 5, 256, 300, 6000}),
               .top_p = pick({1.0, 0.9, 0.3}),
               .min_p = pick({0.0, 0.0, 0.1}),
               .seed = seed,
               .position = 5,
               .logprobs = pick({0, 3, 500}),
               .logprobs_mode = static_cast<LogprobsMode>(pick({0, 1, 2})),
               .filter_order = static_cast<FilterOrder>(pick({0, 1, 2, 3}))};
    if (pick({false, true})) {
      mask_.resize(width / 32 + pick({0, 1, 5}));
      std::generate(mask_.begin(), mask_.end(), std::ref(random_));
      history_.resize(pick({1, 700}));
      std::generate(history_.begin(), history_.end(), [&] { return random_() % (width + 1) - 1; });
      bias_.assign(history_.size(), 0.25F);
      options.allowed = mask_;
      options.bias = {history_, bias_};
      options.history = history_;
      options.repetition_penalty = 1.2;
    }
  }

  static constexpr int64_t kRows = 3;
  int64_t width;
  std::vector<float> floats;
  std::vector<BFloat16> halves;
  SampleOptions options;

 private:
  template <class T>
  T pick(std::initializer_list<T> values) {
    return values.begin()[random_() % values.size()];
  }

  std::mt19937 random_;
  std::vector<uint32_t> mask_;
  std::vector<int64_t> history_;
  std::vector<float> bias_;
};

bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](float x, float y) {
    return std::bit_cast<uint32_t>(x) == std::bit_cast<uint32_t>(y);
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
