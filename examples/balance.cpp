// Plans one mixture-of-experts layer from its recorded load, and routes a batch through it.
#include <cstdio>
#include <vector>

#include "lotcast/lotcast.h"

int main() {
  // Six experts go into eight slots on four ranks, so the two hottest get a second replica.
  const std::vector<double> loads = {40, 25, 10, 10, 10, 5};
  const std::vector<int32_t> placement = lotcast::plan_placement(loads, {.slots = 8, .ranks = 4});
  lotcast::Balancer balancer(placement, /*ranks=*/4);

  // The router's choices: two experts for each of eight tokens.
  const std::vector<int32_t> experts = {0, 1, 0, 2, 0, 1, 0, 3, 1, 4, 0, 1, 0, 5, 2, 3};
  std::vector<int32_t> slots(experts.size());
  balancer.route({experts.data(), {8, 2}}, {}, {slots.data(), {8, 2}});

  std::vector<int> tokens_on(4);
  for (const int32_t slot : slots) {
    ++tokens_on[slot / 2];
  }
  for (size_t rank = 0; rank < tokens_on.size(); ++rank) {
    std::printf("rank %zu holds experts %d and %d, and gets %d tokens\n", rank, placement[2 * rank],
                placement[2 * rank + 1], tokens_on[rank]);
  }
}
