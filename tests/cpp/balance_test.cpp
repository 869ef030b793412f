#include <gtest/gtest.h>

#include <bit>
#include <numeric>
#include <random>
#include <set>

#include "lotcast/lotcast.h"

namespace lotcast {
namespace {

// The definition: the largest rounded-up mean, over sets of ranks, of the load held wholly there.
int64_t peak_by_subsets(const std::vector<int32_t>& placement, int ranks,
                        const std::vector<int64_t>& counts) {
  std::vector<unsigned> homes(counts.size());
  for (size_t slot = 0; slot < placement.size(); ++slot) {
    homes[placement[slot]] |= 1U << slot / (placement.size() / ranks);
  }
  int64_t peak = 0;
  for (unsigned set = 1; set < 1U << ranks; ++set) {
    int64_t load = 0;
    for (size_t expert = 0; expert < counts.size(); ++expert) {
      load += (homes[expert] & ~set) == 0 ? counts[expert] : 0;
    }
    peak = std::max(peak, (load + std::popcount(set) - 1) / std::popcount(set));
  }
  return peak;
}

TEST(Balancer, EveryRouteReachesTheOptimumOfARandomPlacement) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    const int ranks = 1 + static_cast<int>(random() % 7);
    std::vector<int32_t> placement(ranks * (1 + random() % 4));
    const size_t experts = 1 + random() % placement.size();
    for (size_t slot = 0; slot < placement.size(); ++slot) {
      placement[slot] = static_cast<int32_t>(slot < experts ? slot : random() % experts);
    }
    std::shuffle(placement.begin(), placement.end(), random);
    std::vector<int32_t> ids(1 + random() % 200);
    std::generate(ids.begin(), ids.end(), [&] { return random() % (1 + random() % experts); });

    Balancer balancer(placement, ranks);
    std::vector<int64_t> counts(experts);
    balancer.count(ids, {}, counts);
    const Split split = balancer.solve(counts);
    ASSERT_EQ(split.peak, peak_by_subsets(placement, ranks, counts));

    std::vector<int32_t> dealt(ids.size());
    std::vector<int32_t> drawn(ids.size());
    balancer.route(ids, {.rank = trial % ranks}, dealt);
    const Dims table = {balancer.experts(), balancer.max_copies()};
    dispatch_probability(ids, {split.probabilities.data(), table},
                         {balancer.replicas().data(), table}, {}, drawn);
    std::vector<int64_t> left = split.quotas;
    for (size_t i = 0; i < ids.size(); ++i) {
      ASSERT_EQ(placement.at(dealt[i]), ids[i]);
      ASSERT_EQ(placement.at(drawn[i]), ids[i]);
      ASSERT_GE(--left[dealt[i]], 0);
    }

    const LinearProgram program = balancer.linear_program(counts);
    std::vector<double> x(program.c.size());
    double objective = 0;
    LpStatus status{};
    solve_lp({program.a.data(), {std::ssize(program.b), std::ssize(x)}}, program.b, program.c,
             {x, {&objective, Dims()}, {&status, Dims()}});
    ASSERT_EQ(status, LpStatus::optimal);
    ASSERT_EQ(std::ceil(objective * static_cast<double>(ids.size()) - 1e-4), split.peak);
  }
}

TEST(Placement, EveryExpertHasASlotAndNoneIsTwiceOnARank) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const auto ranks = static_cast<int64_t>(1 + random() % 9);
    const auto per_rank = static_cast<int64_t>(1 + random() % 6);
    std::vector<double> loads(per_rank + random() % (per_rank * (ranks - 1) + 1));
    std::vector<int32_t> placement;
    for (const double spread : {3.0, 0.5}) {
      std::generate(loads.begin(), loads.end(),
                    [&] { return std::lognormal_distribution<>(0, spread)(random); });
      placement = plan_placement(loads, {.slots = ranks * per_rank,
                                         .ranks = ranks,
                                         .previous = placement.empty() ? View() : View(placement)});
      ASSERT_EQ(std::set(placement.begin(), placement.end()).size(), loads.size());
      for (auto rank = placement.begin(); rank != placement.end(); rank += per_rank) {
        ASSERT_EQ(std::ssize(std::set(rank, rank + per_rank)), per_rank);
      }
    }
  }
}

}  // namespace
}  // namespace lotcast
