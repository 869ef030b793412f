// Samples a batch in which each row has its own temperature and seed.
#include <cstdio>
#include <vector>

#include "lotcast/lotcast.h"

int main() {
  const std::vector<float> logits = {2.0F, 1.0F, 0.5F, -1.0F, 0.0F, 3.0F, 2.5F, 1.0F};
  const std::vector<float> temperatures = {0.0F, 0.8F};
  const std::vector<uint64_t> seeds = {11, 12};

  const lotcast::Draw draw = lotcast::sample(
      {logits.data(), {2, 4}},
      {.temperature = temperatures, .top_p = 0.95, .seed = seeds, .position = 7, .logprobs = 0});
  draw.check();
  for (size_t row = 0; row < draw.tokens.size(); ++row) {
    std::printf("row %zu: token %d, logprob %.3f\n", row, draw.tokens[row], draw.logprobs[row]);
  }
}
