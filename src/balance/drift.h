// Judges and tunes a packing against drifted copies of the load, with the exact solver.
#pragma once

#include "balance/packing.h"
#include "balance/solver.h"
#include "device/fork.h"
#include "rules/noise.h"

namespace lotcast::balance {

class Drift {
 public:
  // The loads sum to about 1.
  explicit Drift(const Loads& loads) : loads_(loads), counts_(loads.size()) {}

  // The mean of the peak over the mean rank load. Every packing meets the same batches.
  double score(const Packing& packing, int batches) {
    Solver solver = solver_for(packing);
    double sum = 0;
    for (int batch = 0; batch < batches; ++batch) {
      const double total = draw(batch);
      sum += static_cast<double>(solver.solve(counts_.data())) * packing.bins() / total;
    }
    return sum / batches;
  }

  // The same for the load itself, with each expert split evenly over its replicas.
  double even_score(const Packing& packing) const {
    const Solver solver = solver_for(packing);
    Loads sums(packing.bins());
    for (int slot = 0; slot < solver.slots; ++slot) {
      const int expert = solver.expert_of[slot];
      sums[solver.rank_of[slot]] += loads_[expert] / std::ssize(solver.slots_of(expert));
    }
    return *std::max_element(sums.begin(), sums.end()) * packing.bins();
  }

  // Moves unshared experts off the ranks that most often set the peak, within each node. The peak
  // is convex in the ranks' unshared loads, so stochastic gradient steps find how much to move.
  void tune(Packing& packing, int nodes, double worthwhile) {
    const int batches = 800;
    Solver solver = solver_for(packing);
    const int ranks = packing.bins();
    const int per_node = ranks / nodes;
    const double step = 0.05;          // Of a mean rank load.
    const double most = 0.15 / ranks;  // More would spoil an even split.
    Loads shift(ranks);
    Loads average(ranks);
    std::vector<int64_t> own(ranks);
    for (int batch = 0; batch < batches; ++batch) {
      std::transform(shift.begin(), shift.end(), own.begin(),
                     [](double share) { return static_cast<int64_t>(share * kTokens); });
      draw(kFirstTuningBatch + batch);
      solver.solve(counts_.data(), own.data());
      for (int i = 0; i < solver.bottleneck_size; ++i) {
        shift[solver.bottleneck[i]] -= step / ranks / solver.bottleneck_size;
      }
      for (auto node = shift.begin(); node != shift.end(); node += per_node) {
        const double mean = std::accumulate(node, node + per_node, 0.0) / per_node;
        std::for_each(node, node + per_node,
                      [&](double& value) { value = std::clamp(value - mean, -most, most); });
      }
      for (int rank = 0; rank < ranks && 2 * batch >= batches; ++rank) {
        average[rank] += shift[rank] * 2 / batches;
      }
    }
    std::transform(average.begin(), average.end(), packing.sums.begin(), std::negate<>());
    const auto unshared = [&](int expert) { return solver.slots_of(expert).size() == 1; };
    for (int first = 0; first < ranks; first += per_node) {
      packing.even_out(loads_, unshared, first, first + per_node, worthwhile / ranks);
    }
  }

 private:
  static constexpr double kTokens = 0x1p24;
  static constexpr int kFirstTuningBatch = 1 << 12;
  static constexpr size_t kFactors = size_t{1} << 14;

  // Log-normal with sigma 0.27: mild drift, and the sampling noise of a batch.
  static const std::vector<float>& factors() {
    return device::once([] {
      std::vector<float> values(kFactors + kMaxSlots);
      for (uint32_t i = 0; i < kFactors; ++i) {
        double normal = -3;  // Six uniforms have variance 1/2.
        for (uint32_t term = 0; term < 6; ++term) {
          normal += rules::uniform({i, 0, 0}, term);
        }
        values[i] = rules::power_of_two<0>(static_cast<float>(normal * 0.27 * M_SQRT2 * M_LOG2E));
      }
      for (size_t i = kFactors; i < values.size(); ++i) {
        values[i] = values[i - kFactors];
      }
      return values;
    });
  }

  Solver solver_for(const Packing& packing) const {
    return {packing.flat(), packing.bins(), static_cast<int>(loads_.size())};
  }

  // Fills the counts, and returns their sum.
  double draw(int batch) {
    const float* factor = factors().data() + static_cast<size_t>(batch) * 6151 % kFactors;
    int64_t total = 0;
    for (size_t expert = 0; expert < loads_.size(); ++expert) {
      total += counts_[expert] = static_cast<int32_t>(loads_[expert] * factor[expert] * kTokens);
    }
    return static_cast<double>(std::max<int64_t>(total, 1));
  }

  const Loads& loads_;
  std::vector<int64_t> counts_;
};

}  // namespace lotcast::balance
