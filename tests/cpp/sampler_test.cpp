#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cfenv>
#include <cmath>
#include <numeric>

#include "devices.h"
#include "sampling/call.h"

namespace lotcast {
namespace {

std::vector<float> wave(size_t size) {
  std::vector<float> logits(size);
  for (size_t i = 0; i < size; ++i) {
    logits[i] = 3 * std::sin(static_cast<float>(i));
  }
  return logits;
}

TEST(Sampler, ScoreRankedHasRanksWhereScoreHasOnlyLogprobs) {
  const std::vector<float> logits = {1, 3, 3, 2};
  const int32_t token = 1;
  const View tokens(&token, Dims());
  const Draw plain = score_ranked(logits, tokens);
  EXPECT_EQ(plain.ranks, std::vector{1});
  EXPECT_EQ(plain.logprobs, score(logits, tokens, {.logprobs = 3}).values);
  const Draw last = score_ranked(logits, tokens, {.logprobs = 3, .rank_ties = RankTies::last});
  EXPECT_EQ(last.ranks, std::vector{2});
  EXPECT_EQ(last.top_tokens, (std::vector{1, 2, 3}));
}

// Entropy costs a system call, which is a tenth of a greedy row's time.
TEST(Sampler, OnlyACallWithARowToDrawAsksForEntropy) {
  const std::vector<float> logits = wave(8);
  const auto has_entropy = [&](const SampleOptions& options) {
    std::vector<sampling::Rows> room;
    return sampling::check_call(sampling::kSample, View(logits.data(), {2, 4}), {options}, {}, room)
        .request.entropy.present();
  };
  EXPECT_FALSE(has_entropy({.temperature = 0}));
  EXPECT_FALSE(has_entropy({.top_k = 1}));
  EXPECT_FALSE(has_entropy({.temperature = std::vector{0.0F, 1.0F}, .top_k = std::vector{5, 1}}));
  EXPECT_TRUE(has_entropy({.temperature = std::vector{1.0F, 0.0F}}));
  EXPECT_TRUE(has_entropy({.top_p = std::vector{0.0F, 0.5F}}));
}

TEST(Sampler, RowsMayBeMoreThanTwoBillionElementsApart) {
  constexpr int64_t kStride = int64_t{1} << 31;
  constexpr size_t kBytes = (kStride + 4) * sizeof(float);
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  auto* logits = static_cast<float*>(memory);
  logits[1] = 1;
  logits[kStride + 3] = 1;
  EXPECT_EQ(sample({logits, {2, 4}, {kStride, 1}}, {.temperature = 0}).tokens, (std::vector{1, 3}));
  munmap(memory, kBytes);
}

TEST(Sampler, ScratchIsUnderATenthOfARowAndComesBackAfterRelease) {
  const std::vector<float> logits = wave(128256);
  Sampler sampler({.vocab_size = 128256});
  EXPECT_EQ(sampler.held_bytes(), 0U);
  const SampleOptions options = {.top_k = 50, .top_p = 0.95, .seed = 1, .position = 2};
  const Draw first = sampler.sample(logits, options);
  sampler.sample(logits, {.top_p = 0.9, .min_p = 0.01});
  EXPECT_LT(sampler.held_bytes(), logits.size() * sizeof(float) / 10);
  sampler.release();
  sampler.release();
  EXPECT_EQ(sampler.held_bytes(), 0U);
  EXPECT_EQ(sampler.sample(logits, options).tokens, first.tokens);
}

TEST(Sampler, TheHostsRoundingModeDoesNotMatterAndIsKept) {
  const std::vector<float> logits = wave(5000);
  const SampleOptions options = {.temperature = 0.7, .seed = 1, .position = 2, .logprobs = 9};
  const Draw expected = sample(logits, options);
  std::fesetround(FE_UPWARD);
  const Draw draw = sample(logits, options);
  const volatile float tiny = 1e-20F;
  const volatile float sum = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_GT(sum, 1.0F);
  EXPECT_EQ(draw.top_logprobs, expected.top_logprobs);
}

TEST(Sampler, OutlivingItsDeviceIsAnError) {
  std::optional<Device> device = open_device();
  Sampler sampler({.vocab_size = 3, .device = &*device});
  device.reset();
  EXPECT_THROW(sampler.sample(wave(3)), std::runtime_error);
}

TEST(Sampler, BadViewsAreErrors) {
  const std::vector<float> logits = wave(8);
  EXPECT_THROW(sample({logits.data(), {2, 2}, {4, 2}}), std::invalid_argument);
  EXPECT_THROW(sample({logits.data(), {-1, 2}}), std::invalid_argument);
  EXPECT_THROW(sample({static_cast<const float*>(nullptr), {1, 2}}), std::invalid_argument);
  EXPECT_THROW(sample(View()), std::invalid_argument);
  EXPECT_THROW(sample(std::vector<double>{1.0}), TypeError);
  EXPECT_THROW(sample(logits, {}, DrawView{}), std::invalid_argument);
  EXPECT_THROW(sample(std::vector<float>{NAN}).check(), std::domain_error);
}

}  // namespace
}  // namespace lotcast
