// Approximates random loads by their means and variances, for the Rewirer's model of drift.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "parallel/fork.h"

namespace lotcast::balance {

struct Moments {
  double mean = 0;
  double variance = 0;

  void add(const Moments& other) {
    mean += other.mean;
    variance += other.variance;
  }
};

// For a normal variable x, gives the moments of max(x, 0) and the chance that x is below 0. It
// interpolates them from a table for variance 1.
class PositivePart {
 public:
  explicit PositivePart(const Moments& x) {
    const double deviation = std::sqrt(x.variance + 1e-30);
    const double z = x.mean / deviation;
    const double at = (std::clamp<double>(z, -kReach, kReach) + kReach) * kSteps;
    const Row* row = &table()[static_cast<size_t>(at)];
    const auto read = [&, part = at - static_cast<int>(at)](int i) {
      return row[0][i] + part * (row[1][i] - row[0][i]);
    };
    moments = {z > kReach ? x.mean : read(0) * deviation, read(1) * x.variance};
    chance_of_none = read(2);
  }

  Moments moments;
  double chance_of_none;

 private:
  static constexpr int kReach = 6;   // The table spans this many standard deviations each way.
  static constexpr int kSteps = 32;  // Rows per standard deviation.
  using Row = std::array<float, 3>;

  static const std::vector<Row>& table() {
    return parallel::once([] {
      std::vector<Row> rows;
      for (int step = -kReach * kSteps; step <= kReach * kSteps + 1; ++step) {
        const double z = static_cast<double>(step) / kSteps;
        const double above = std::erfc(-z * M_SQRT1_2) / 2;
        const double mean = z * above + std::exp(-z * z / 2) / std::sqrt(2 * M_PI);
        rows.push_back({static_cast<float>(mean), static_cast<float>(above + mean * (z - mean)),
                        static_cast<float>(1 - above)});
      }
      return rows;
    });
  }
};

}  // namespace lotcast::balance
