// Reads tests/cases.txt, which the Python tests and the benchmarks share.
#pragma once

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <numeric>
#include <random>
#include <sstream>

#include "sampling/options.h"

namespace lotcast::cases {

class Case {
 public:
  explicit Case(std::istream& settings) {
    for (std::string key, value; std::getline(settings >> std::ws, key, '=') >> value;) {
      text_[key] = value;
      std::istringstream list(value);
      for (std::string item; std::getline(list, item, ',');) {
        char* rest = nullptr;
        const double number = std::strtod(item.c_str(), &rest);
        numbers_[key].insert(numbers_[key].end(), *rest == '*' ? std::stoi(rest + 1) : 1, number);
        ids_[key].push_back(std::strtoll(item.c_str(), nullptr, 10));
      }
    }
  }

  bool has(const std::string& key) const { return text_.contains(key); }
  const std::vector<double>& numbers(const std::string& key) const { return numbers_.at(key); }
  double number(const std::string& key) const { return has(key) ? numbers(key)[0] : 0; }

  // The settings that are options. They borrow from this case.
  SampleOptions options() const {
    sampling::Arguments all;
    sampling::each_option(all, [&]<class Field, class Kind>(const arrays::Option& option,
                                                            Field& field, const Kind& kind) {
      if (!has(option.name)) {
        return;
      }
      if constexpr (std::is_same_v<Field, PerRow>) {
        field = std::is_same_v<Kind, arrays::Reals> ? PerRow(number(option.name))
                                                    : PerRow(ids_.at(option.name)[0]);
      } else if constexpr (std::is_same_v<Field, View>) {
        field = ids_.at(option.name);
      } else if constexpr (std::is_same_v<Field, Bias>) {
        field = {{ids_.at(option.name).data(), {1}}, {&numbers(option.name)[1], {1}}};
      } else if constexpr (std::is_same_v<Kind, sampling::Choice>) {
        const auto names = kind.choices();
        const auto index =
            std::find(names.begin(), names.end(), text_.at(option.name)) - names.begin();
        field = static_cast<std::conditional_t<std::is_enum_v<Field>, Field, LogprobsMode>>(index);
      } else {
        throw std::logic_error(std::string("cases.txt cannot set ") + option.name);
      }
    });
    return all;
  }

 private:
  std::map<std::string, std::string> text_;
  std::map<std::string, std::vector<double>> numbers_;
  std::map<std::string, std::vector<int64_t>> ids_;
};

// The cases of one kind, by name.
inline const std::map<std::string, Case>& all(const char* kind) {
  static const auto kinds = [] {
    std::map<std::string, std::map<std::string, Case>> found;
    std::ifstream file(LOTCAST_TESTS_FOLDER "/cases.txt");
    for (std::string line, first, name; std::getline(file, line);) {
      if (std::istringstream words(line); words >> first >> name && first != "#") {
        found[first].emplace(name, Case(words));
      }
    }
    return found;
  }();
  return kinds.at(kind);
}

inline std::vector<float> row(std::mt19937& random, int64_t size, const Case& shape) {
  std::vector<int64_t> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 1);
  std::shuffle(ranks.begin(), ranks.end(), random);
  const double offset = shape.number("offset"), slope = shape.number("slope"),
               spread = shape.number("spread");
  const bool rounds = shape.has("round");
  const auto decades = shape.has("decades") ? shape.numbers("decades") : std::vector<double>(2);
  std::uniform_int_distribution<int> decade(static_cast<int>(decades[0]),
                                            static_cast<int>(decades[1]));
  std::normal_distribution<> normal;
  std::vector<float> z(size);
  std::ranges::transform(ranks, z.begin(), [&](int64_t rank) {
    const double logit = offset - slope * std::log(rank) + spread * normal(random);
    return static_cast<float>((rounds ? std::round(logit) : logit) *
                              std::pow(10.0, decade(random)));
  });
  if (const double order = shape.number("order"); order != 0) {
    std::ranges::sort(z, {}, [order](float logit) { return logit * order; });
  }
  const double finite = std::max(1.0, static_cast<double>(size) * (1 - shape.number("holes")));
  const double infinite = shape.number("infinite");
  for (int64_t i = 0; i < size; ++i) {
    const auto rank = static_cast<double>(ranks[i]);
    z[i] = rank <= infinite ? INFINITY : rank > finite ? -INFINITY : z[i];
  }
  return z;
}

// Calls check(name, logits, options, each token's probability) for each exact case.
template <class Check>
void each_exact(const Check& check) {
  for (const auto& [name, one] : all("exact")) {
    std::vector<float> logits;
    for (const double value : one.numbers(one.has("logits") ? "logits" : "probs")) {
      logits.push_back(static_cast<float>(one.has("logits") ? value : std::log(value)));
    }
    std::vector<double> wanted = one.numbers("weights");
    const double total = std::accumulate(wanted.begin(), wanted.end(), 0.0);
    std::ranges::for_each(wanted, [total](double& weight) { weight /= total; });
    wanted.resize(logits.size());
    check(name, logits, one.options(), wanted);
  }
}

}  // namespace lotcast::cases
