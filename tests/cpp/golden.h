// Checks a back end against the frozen tokens and logprobs.
#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstring>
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

template <class T>
std::vector<T> next_list(std::istream& in) {
  std::vector<T> values(next<size_t>(in));
  std::generate(values.begin(), values.end(), [&] { return next<T>(in); });
  return values;
}

struct Edits {
  std::vector<uint32_t> pattern;
  std::vector<int32_t> bias_ids;
  std::vector<double> bias_values;
  std::vector<int32_t> history;
  int64_t prompt_length = 0;
  double repetition = 1, frequency = 0, presence = 0;

  static Edits read(std::istream& in) {
    return {next_list<uint32_t>(in), next_list<int32_t>(in), next_list<double>(in),
            next_list<int32_t>(in),  next<int64_t>(in),      next<double>(in),
            next<double>(in),        next<double>(in)};
  }

  // For each node in turn, or empty.
  std::vector<uint32_t> masks(size_t tokens, size_t nodes) const {
    const size_t words = (tokens + 31) / 32;
    std::vector<uint32_t> all(pattern.empty() ? 0 : nodes * words);
    for (size_t i = 0; i < all.size(); ++i) {
      all[i] = pattern[(i / words + i % words) % pattern.size()];
    }
    return all;
  }
};

inline SampleOptions read_options(std::istream& in, const Edits& edits) {
  const std::map<std::string, FilterOrder> orders = {{"transformers", FilterOrder::transformers},
                                                     {"vllm", FilterOrder::vllm},
                                                     {"sglang", FilterOrder::sglang},
                                                     {"llama.cpp", FilterOrder::llama_cpp}};
  SampleOptions options = {next<double>(in), next<int64_t>(in), next<double>(in), next<double>(in)};
  options.filter_order = orders.at(next<std::string>(in));
  options.seed = next<uint64_t>(in);
  options.position = next<int64_t>(in);
  options.stream = next<int64_t>(in);
  if (!edits.history.empty()) {
    options.bias = {edits.bias_ids, edits.bias_values};
    options.history = edits.history;
    options.prompt_length = edits.prompt_length;
    options.repetition_penalty = edits.repetition;
    options.frequency_penalty = edits.frequency;
    options.presence_penalty = edits.presence;
  }
  return options;
}

template <class Calls>
void check_verify(std::istream& in, const Row& row, const Edits& edits, Calls& calls) {
  SampleOptions options = read_options(in, edits);
  options.logprobs = 0;
  options.logprobs_mode = LogprobsMode::processed;
  const auto tokens = next_list<int32_t>(in);
  const auto parents = next_list<int32_t>(in);
  const int64_t n = std::ssize(tokens);
  const int64_t width = std::ssize(row);
  Row drafted(width);
  for (const int32_t token : tokens) {
    drafted[token] = 1;
  }
  const Drafts drafts = {{tokens.data(), {1, n}},
                         parents.empty() ? View() : View(parents),
                         next<bool>(in) ? View(drafted.data(), {1, n, width}, {0, 0, 1}) : View()};
  const std::vector<uint32_t> masks = edits.masks(width, n + 1);
  options.allowed = masks.empty() ? View() : View(masks.data(), {1, n + 1, (width + 31) / 32});
  Draw draw = calls.verify({row.data(), {1, n + 1, width}, {0, 0, 1}}, drafts, options);
  const size_t size = draw.accepted[0] + 1;
  draw.tokens.resize(size);
  draw.nodes.resize(size);
  std::vector<uint32_t> bits(size);
  std::memcpy(bits.data(), draw.logprobs.data(), size * sizeof(float));
  EXPECT_EQ(draw.tokens, next_list<int32_t>(in));
  EXPECT_EQ(draw.nodes, next_list<int32_t>(in));
  EXPECT_EQ(bits, next_list<uint32_t>(in));
}

template <class Calls>
void check_sample(std::istream& in, const Row& row, const Edits& edits, Calls& calls) {
  SampleOptions options = read_options(in, edits);
  const std::vector<uint32_t> mask = edits.masks(row.size(), 1);
  options.allowed = mask.empty() ? View() : View(mask);
  const auto token = next<int32_t>(in);
  const auto rank = next<int32_t>(in);
  EXPECT_EQ(calls.sample(row, options).tokens[0], token);
  options.logprobs = 0;
  for (const auto mode : {LogprobsMode::raw, LogprobsMode::tempered, LogprobsMode::processed}) {
    options.logprobs_mode = mode;
    const Draw draw = calls.sample(row, options);
    EXPECT_EQ(draw.tokens[0], token);
    if (mode == LogprobsMode::raw || edits.history.empty()) {
      EXPECT_EQ(draw.ranks[0], rank);
    }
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
  std::stringstream file;
  file << std::ifstream(LOTCAST_TESTS_FOLDER "/../python/lotcast/data/vectors.txt").rdbuf()
       << std::ifstream(LOTCAST_TESTS_FOLDER "/../python/lotcast/data/edits.txt").rdbuf();
  std::map<std::string, Row> rows;
  Edits edits;
  int cases = 0;
  for (std::string line; std::getline(file, line);) {
    SCOPED_TRACE(line.substr(0, 200));
    std::istringstream in(line);
    const auto kind = next<std::string>(in);
    const auto name = next<std::string>(in);
    if (kind == "row" || kind == "hashed") {
      rows[name] = read_row(in, kind == "hashed");
    } else if (kind == "edits") {
      edits = Edits::read(in);
    } else if (kind != "#") {
      kind == "sample"   ? check_sample(in, rows.at(name), edits, calls)
      : kind == "verify" ? check_verify(in, rows.at(name), edits, calls)
                         : check_probs(in, rows.at(name), calls);
      ++cases;
    }
  }
  EXPECT_GE(cases, 318);
}

}  // namespace lotcast::golden
