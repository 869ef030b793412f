// Checks a back end against the frozen tokens and logprobs.
#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <fstream>
#include <map>
#include <sstream>

#include "lotcast/lotcast.h"

namespace lotcast::golden {

using Row = std::vector<float>;

template <class T>
T next(std::istream& in) {
  T value{};
  in >> value;
  return value;
}

inline Row read_row(std::istream& in, bool hashed) {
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

template <class Calls>
void check_sample(std::istream& in, const Row& row, Calls& calls) {
  const std::map<std::string, FilterOrder> orders = {{"transformers", FilterOrder::transformers},
                                                     {"vllm", FilterOrder::vllm},
                                                     {"sglang", FilterOrder::sglang},
                                                     {"llama.cpp", FilterOrder::llama_cpp}};
  SampleOptions options = {next<double>(in), next<int64_t>(in), next<double>(in), next<double>(in)};
  options.filter_order = orders.at(next<std::string>(in));
  options.seed = next<uint64_t>(in);
  options.position = next<int64_t>(in);
  options.stream = next<int64_t>(in);
  const auto token = next<int32_t>(in);
  const auto rank = next<int32_t>(in);
  EXPECT_EQ(calls.sample(row, options).tokens[0], token);
  options.logprobs = 0;
  for (const auto mode : {LogprobsMode::raw, LogprobsMode::tempered, LogprobsMode::processed}) {
    options.logprobs_mode = mode;
    const Draw draw = calls.sample(row, options);
    EXPECT_EQ(draw.tokens[0], token);
    EXPECT_EQ(draw.ranks[0], rank);
    EXPECT_EQ(std::bit_cast<uint32_t>(draw.logprobs[0]), next<uint32_t>(in >> std::hex));
  }
}

template <class Calls>
void check_probs(std::istream& in, Row row, Calls& calls) {
  for (float& value : row) {
    value = std::isfinite(value) ? value * value : 0;
  }
  ProbsOptions options = {next<uint64_t>(in), next<int64_t>(in), next<int64_t>(in), next<bool>(in)};
  EXPECT_EQ(calls.sample_from_probs(row, options).tokens[0], next<int32_t>(in));
}

template <class Calls>
void check_all(Calls& calls) {
  std::ifstream file(LOTCAST_GOLDEN);
  std::map<std::string, Row> rows;
  int cases = 0;
  for (std::string line; std::getline(file, line);) {
    SCOPED_TRACE(line.substr(0, 200));
    std::istringstream in(line);
    const auto kind = next<std::string>(in);
    const auto name = next<std::string>(in);
    if (kind == "row" || kind == "hashed") {
      rows[name] = read_row(in, kind == "hashed");
    } else if (kind != "#") {
      kind == "sample" ? check_sample(in, rows.at(name), calls)
                       : check_probs(in, rows.at(name), calls);
      ++cases;
    }
  }
  EXPECT_GE(cases, 210);
}

}  // namespace lotcast::golden
