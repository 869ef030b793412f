// Judges a packing on drifted copies of the load, split evenly and by the exact solver.
#pragma once

#include "balance/exact/solver.h"
#include "balance/placement/packing.h"
#include "numerics/noise.h"
#include "parallel/fork.h"

namespace lotcast::balance {

// Drift multiplies each expert's load by a log-normal factor. This sigma stands for mild drift plus
// the sampling noise of a batch.
inline constexpr double kDrift = 0.27;
// The sigma for traffic that is much like the recorded load.
inline constexpr double kSimilar = 0.07;

// The busiest rank's load over the mean, with experts split evenly and by the exact solver.
struct Peaks {
  double even = 0;
  double exact = 0;
};

// A packing's peaks on the load that it was planned on, and its mean peaks over random batches at
// sigma kSimilar and kDrift.
struct Scores {
  Peaks planned, similar, drifted;
};

class Drift {
 public:
  // The loads must come from `normalised`, and must outlive this object.
  explicit Drift(const Loads& loads)
      : loads_(loads), counts_(loads.size()), shares_(loads.size()) {}

  // Every packing is scored on the same random batches, so that comparisons between them are fair.
  Scores score(const Packing& packing, int batches) {
    Solver solver(packing.flat(), packing.bins(), static_cast<int>(loads_.size()));
    return {peaks(solver, 0, 1), peaks(solver, kSimilar, batches / 4),
            peaks(solver, kDrift, batches)};
  }

 private:
  static constexpr double kTokens = 0x1p40;  // Scales loads to the solver's whole counts.
  static constexpr size_t kFactors = size_t{1} << 14;

  // A table of roughly log-normal factors with sigma kDrift. It repeats after kFactors entries, so
  // that a batch can read one factor per expert from any start.
  static const std::vector<float>& factors() {
    return parallel::once([] {
      std::vector<float> values(kFactors + kMaxSlots);
      for (uint32_t i = 0; i < kFactors; ++i) {
        double normal = -3;  // Six uniforms have variance 1/2.
        for (uint32_t term = 0; term < 6; ++term) {
          normal += numerics::uniform({i, 0, 0}, term);
        }
        values[i] =
            numerics::power_of_two<0>(static_cast<float>(normal * kDrift * M_SQRT2 * M_LOG2E));
      }
      for (size_t i = kFactors; i < values.size(); ++i) {
        values[i] = values[i - kFactors];
      }
      return values;
    });
  }

  Peaks peaks(Solver& solver, double sigma, int batches) {
    Loads per_copy(loads_.size());
    for (int expert = 0; expert < solver.experts; ++expert) {
      per_copy[expert] = 1.0 / solver.graph().copies(expert);
    }
    Peaks mean;
    for (int batch = 0; batch < batches; ++batch) {
      parallel::Interruptible::checkpoint(int64_t{solver.slots} * (16 + solver.ranks / 16));
      const float* factor = factors().data() + static_cast<size_t>(batch) * 6151 % kFactors;
      int64_t total = 0;
      for (int expert = 0; expert < solver.experts; ++expert) {
        const double count =
            loads_[expert] * kTokens * (1 + (factor[expert] - 1) * (sigma / kDrift));
        total += counts_[expert] = static_cast<int64_t>(count);
        shares_[expert] = count * per_copy[expert];
      }
      const double weight = solver.ranks / static_cast<double>(total) / batches;
      mean.even += even_peak(solver) * weight;
      mean.exact += static_cast<double>(solver.solve(counts_.data())) * weight;
    }
    return mean;
  }

  double even_peak(const Solver& solver) const {
    const int room = solver.slots / solver.ranks;
    double peak = 0;
    for (const int32_t *rank = solver.graph().expert_of, *end = rank + solver.slots; rank != end;
         rank += room) {
      const auto add = [&](double sum, int32_t expert) { return sum + shares_[expert]; };
      peak = std::max(peak, std::accumulate(rank, rank + room, 0.0, add));
    }
    return peak;
  }

  const Loads& loads_;
  std::vector<int64_t> counts_;
  Loads shares_;
};

}  // namespace lotcast::balance
