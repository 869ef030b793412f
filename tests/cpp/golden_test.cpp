#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <fstream>
#include <map>
#include <sstream>

#include "devices.h"

namespace lotcast {
namespace {

using Row = std::vector<float>;

template <class T>
T next(std::istream& in) {
  T value{};
  in >> value;
  return value;
}

Row read_row(std::istream& in, bool hashed) {
  Row row(next<size_t>(in));
  const float slope = hashed ? next<float>(in) : 0;
  for (uint32_t i = 0; i < row.size(); ++i) {
    const uint32_t h = (i + 1) * 2654435761U | 1;
    row[i] = hashed ? slope * static_cast<float>(std::countl_zero(h) - 31) +
                          static_cast<float>(h >> 4 & 255) / 256
                    : std::stof(next<std::string>(in));
  }
  return row;
}

void check_sample(std::istream& in, const Row& row, const Device& device) {
  const std::map<std::string, FilterOrder> orders = {{"transformers", FilterOrder::transformers},
                                                     {"vllm", FilterOrder::vllm},
                                                     {"sglang", FilterOrder::sglang},
                                                     {"llama.cpp", FilterOrder::llama_cpp}};
  SampleOptions options = {next<double>(in), next<int64_t>(in), next<double>(in), next<double>(in)};
  options.filter_order = orders.at(next<std::string>(in));
  options.seed = next<uint64_t>(in);
  options.position = next<int64_t>(in);
  options.stream = next<int64_t>(in);
  options.device = &device;
  const auto token = next<int32_t>(in);
  const auto rank = next<int32_t>(in);
  EXPECT_EQ(sample(row, options).tokens[0], token);
  options.logprobs = 0;
  for (const auto mode : {LogprobsMode::raw, LogprobsMode::tempered, LogprobsMode::processed}) {
    options.logprobs_mode = mode;
    const Draw draw = sample(row, options);
    EXPECT_EQ(draw.tokens[0], token);
    EXPECT_EQ(draw.ranks[0], rank);
    EXPECT_EQ(std::bit_cast<uint32_t>(draw.logprobs[0]), next<uint32_t>(in >> std::hex));
  }
}

void check_probs(std::istream& in, Row row, const Device& device) {
  for (float& value : row) {
    value = std::isfinite(value) ? value * value : 0;
  }
  ProbsOptions options = {next<uint64_t>(in), next<int64_t>(in), next<int64_t>(in), next<bool>(in)};
  options.device = &device;
  EXPECT_EQ(sample_from_probs(row, options).tokens[0], next<int32_t>(in));
}

TEST(Golden, EveryTargetGivesTheFrozenBits) {
  for (const Device& device : all_devices()) {
    std::ifstream file(LOTCAST_GOLDEN);
    std::map<std::string, Row> rows;
    int cases = 0;
    for (std::string line; std::getline(file, line);) {
      SCOPED_TRACE(device.describe().opened.simd + ": " + line.substr(0, 200));
      std::istringstream in(line);
      const auto kind = next<std::string>(in);
      const auto name = next<std::string>(in);
      if (kind == "row" || kind == "hashed") {
        rows[name] = read_row(in, kind == "hashed");
      } else if (kind != "#") {
        kind == "sample" ? check_sample(in, rows.at(name), device)
                         : check_probs(in, rows.at(name), device);
        ++cases;
      }
    }
    EXPECT_GE(cases, 210);
  }
}

}  // namespace
}  // namespace lotcast
