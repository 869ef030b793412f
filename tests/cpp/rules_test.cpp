#include <Random123/philox.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "backend/cpu/kernels.h"
#include "sampling/cdf.h"

namespace lotcast::numerics {
namespace {

TEST(Rules, PhiloxMatchesRandom123) {
  std::mt19937 random(1);
  const auto word = [&] { return static_cast<uint32_t>(random()); };
  for (int i = 0; i < 10000; ++i) {
    const philox4x32_ctr_t counter = {{word(), word(), word(), word()}};
    const philox4x32_key_t key = {{word(), word()}};
    const philox4x32_ctr_t expected = philox4x32(counter, key);
    const PhiloxWords x = philox({counter.v[0], counter.v[1], counter.v[2], counter.v[3]},
                                 key.v[0] | uint64_t{key.v[1]} << 32);
    const Wides words[] = {x.w0, x.w1, x.w2, x.w3};
    for (int j = 0; j < 4; ++j) {
      ASSERT_EQ(static_cast<uint32_t>(words[j]), expected.v[j]);
    }
  }
}

TEST(Rules, CdfUniformIsAscends) {
  EXPECT_NEAR(cdf_uniform({0, 0, 0}, false), 0.8805203, 2e-7);
  EXPECT_NEAR(cdf_uniform({1234, 0, 0}, true), 0.3241650, 2e-7);
  EXPECT_NEAR(cdf_uniform({1234, 7, 0}, false), 0.9625015, 2e-7);
  EXPECT_EQ(static_cast<uint32_t>(random_words({1234, 21, 0}, kInverseCdf).w0), 0xf233ac64);
}

TEST(Rules, LnMatchesLibm) {
  std::mt19937_64 random(2);
  std::uniform_real_distribution<double> power(-60, 0);
  for (int i = 0; i < 100000; ++i) {
    const double small = std::exp2(power(random));
    for (const double x : {small, 1 / small, 1 - small / 2}) {
      ASSERT_NEAR(ln(x), std::log(x), 1e-15 * std::abs(std::log(x)));
    }
  }
}

TEST(Rules, MassIsTheWeightToFortyBits) {
  const Scale scale = make_scale(0, 1);
  EXPECT_EQ(mass_of(scale, 0), Mass{1} << 40);
  EXPECT_EQ(mass_of(scale, -kInfinity), 0U);
  for (int step = 0; step < 320000; ++step) {
    const float z = static_cast<float>(step) * -1e-4F;
    const double expected = std::exp(double{z}) * kUnitMass;
    ASSERT_NEAR(static_cast<double>(mass_of(scale, z)), expected,
                0.5 + expected * (2.5e-7 - 8e-8 * z));
  }
}

TEST(Rules, EstimatesKeepTheirStatedErrorOnEveryTarget) {
  for (const cpu::Kernels* kernels : cpu::supported_kernels()) {
    for (int step = 0; step < 3000; ++step) {
      const std::vector<float> logits(64, static_cast<float>(step) * -1e-3F);
      std::vector<float> maxima(cpu::kBlockGroup, -kInfinity);
      maxima[0] = logits[0];
      const cpu::RowView row({logits.data(), DType::float32, 0, 64}, maxima.data());
      const double sum = kernels->estimate(row, make_scale(0, 1), kNoToken, -9, 1).opened;
      ASSERT_NEAR(sum / (64 * std::exp(logits[0])), 1, sampling::kEstimateError - 1e-4);
    }
  }
}

TEST(Rules, BitsOfAllZerosOrOnesGiveFiniteScoresUnderTheirBounds) {
  const Scale scale = make_scale(0, 1);
  for (const uint32_t bits : {0U, ~0U}) {
    for (const uint32_t id : {0U, 1U, 63U}) {
      const Runner runner = enter(key_of(0, id), scale, TokenBits{bits, bits, bits});
      EXPECT_GT(runner.variate, 0);
      EXPECT_TRUE(std::isfinite(runner.score));
      EXPECT_TRUE(beats(runner, enter(key_of(-kInfinity, 2), scale, TokenBits{0, 0, 0})));
      EXPECT_GE(level_bound(0, least_variate(bits), id == bits % 64 ? 0 : bits), runner.level);
    }
  }
}

TEST(Rules, TheLastUniformNeverDrawsATrailingZero) {
  const float probs[] = {0.25F, 0.5F, 0, 0};
  for (const double sum : {0.75, std::nextafter(0.75, 1.0)}) {
    EXPECT_EQ(sampling::find_token(sampling::find_chunk(&sum, sum), 4, sum,
                                   [&](int id) { return probs[id]; }),
              1);
  }
}

TEST(Rules, EveryHalfWidensExactly) {
  for (uint32_t bits = 0; bits < 0x7C00; ++bits) {
    const int power = static_cast<int>(bits >> 10);
    const auto fraction = static_cast<float>((bits & 0x3FF) + (power > 0 ? 1024 : 0));
    ASSERT_EQ(widen_half(bits | 0x8000), -std::ldexp(fraction, std::max(power, 1) - 25));
  }
  EXPECT_EQ(widen_half(0xFC00), -kInfinity);
  EXPECT_TRUE(std::isnan(widen_half(0x7C01)));
}

}  // namespace
}  // namespace lotcast::numerics
