#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "cases.h"
#include "lotcast/lotcast.h"

namespace lotcast {

class RandomRequest {
 public:
  explicit RandomRequest(int seed) : random_(seed) {
    width = pick({1, 3, 63, 64, 65, 127, 1023, 1025, 4099, 9001, 40000});
    const auto& shapes = cases::all("shape");
    const cases::Case& shape =
        std::next(shapes.begin(), static_cast<int>(random_() % shapes.size()))->second;
    for (int64_t row = 0; row < kRows; ++row) {
      for (const float z : cases::row(random_, width, shape)) {
        halves.push_back({static_cast<uint16_t>(std::bit_cast<uint32_t>(z) >> 16)});
        floats.push_back(std::bit_cast<float>(uint32_t{halves.back().bits} << 16));
      }
    }
    options = {.temperature = pick("temperature"),
               .top_k = static_cast<int>(pick("top_k")),
               .top_p = pick("top_p"),
               .min_p = pick("min_p"),
               .seed = seed,
               .position = 5,
               .logprobs = pick({0, 3, 500}),
               .logprobs_mode = static_cast<LogprobsMode>(pick({0, 1, 2})),
               .filter_order = static_cast<FilterOrder>(pick({0, 1, 2, 3}))};
    if (pick({false, true})) {
      mask_.resize((width + 31) / 32 + (width > 1000 ? pick({-1, 0, 5}) : 0));
      std::generate(mask_.begin(), mask_.end(), std::ref(random_));
      history_.resize(pick({1, 700}));
      std::generate(history_.begin(), history_.end(), [&] { return random_() % (width + 1) - 1; });
      // Ids repeat, and amounts of many sizes round differently in each order.
      bias_.resize(history_.size());
      std::generate(bias_.begin(), bias_.end(), [&] {
        return pick({0.01F, 1.0F, 3.0F}) * std::normal_distribution<float>()(random_);
      });
      bools_.resize(width);
      std::generate(bools_.begin(), bools_.end(), [&] { return random_() % 3; });
      options.allowed = pick({View(mask_), View(bools_.data(), DType::boolean, {width}), View()});
      options.allowed_ids = pick({View(), View(), View(history_)});
      options.bias = {history_, bias_};
      options.history = history_;
      options.prompt_length = random_() % (history_.size() + 1);
      options.repetition_penalty = 1.2;
      options.frequency_penalty = pick({0.0, 0.3});
      options.presence_penalty = pick({0.0, -0.6});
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

  double pick(const char* option) {
    const std::vector<double>& values = cases::all("pick").at(option).numbers("from");
    return values[random_() % values.size()];
  }

  std::mt19937 random_;
  std::vector<uint32_t> mask_;
  std::vector<uint8_t> bools_;
  std::vector<int64_t> history_;
  std::vector<float> bias_;
};

// A row of 100 tokens in which each is less likely and luckier than the last, at seed 1 and
// position 0. All of them are contenders under top-p, which is more than a shard's summary holds.
inline std::vector<float> row_of_contenders() {
  std::vector<float> left(100);
  std::vector<float> row(left.size());
  for (size_t luck = 0; luck < row.size(); ++luck) {
    const int32_t luckiest = sample(left, {.seed = 1, .position = 0}).tokens[0];
    left[luckiest] = -INFINITY;
    row[luckiest] = 1e-9F * static_cast<float>(luck);
  }
  return row;
}

template <class T>
bool same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
}

}  // namespace lotcast
