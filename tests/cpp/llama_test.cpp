// Needs real distilgpt2 logits, as raw float32 rows in the file that LOTCAST_TEST_LOGITS names.
#include "lotcast/llama.h"

#include <gtest/gtest.h>
#include <llama-cpp.h>

#include <cmath>
#include <fstream>

namespace lotcast {
namespace {

constexpr int32_t kVocab = 50257;
using Row = std::vector<float>;

std::vector<Row> real_rows() {
  const char* path = std::getenv("LOTCAST_TEST_LOGITS");
  std::ifstream file(path != nullptr ? path : "", std::ios::binary);
  std::vector<Row> rows;
  for (Row row(kVocab); file.read(reinterpret_cast<char*>(row.data()), kVocab * sizeof(float));) {
    rows.push_back(row);
  }
  if (rows.empty()) {
    throw std::runtime_error("LOTCAST_TEST_LOGITS names no logits");
  }
  return rows;
}

llama_sampler_ptr chain_of(std::initializer_list<llama_sampler*> links) {
  llama_sampler_ptr chain(llama_sampler_chain_init(llama_sampler_chain_default_params()));
  for (llama_sampler* link : links) {
    llama_sampler_chain_add(chain.get(), link);
  }
  return chain;
}

struct Applied {
  std::vector<llama_token_data> kept;
  llama_token selected;
};

Applied applied(const llama_sampler_ptr& sampler, const Row& row) {
  std::vector<llama_token_data> data;
  data.reserve(kVocab);
  for (int32_t id = 0; id < kVocab; ++id) {
    data.push_back({id, row[id], 0});
  }
  llama_token_data_array array = {data.data(), data.size(), -1, false};
  llama_sampler_apply(sampler.get(), &array);
  return {{array.data, array.data + array.size}, array.data[array.selected].id};
}

TEST(Llama, ItsFilterOrderKeepsWhatItsChainKeeps) {
  struct Setting {
    int32_t k;
    float p, min_p, temperature;
  };
  for (const Row& row : real_rows()) {
    for (const Setting s :
         {Setting{40, 0.95F, 0.05F, 0.8F}, Setting{40, 0.7F, 0, 0.5F},
          Setting{0, 0.5F, 0.01F, 1.6F}, Setting{1000, 0.8F, 0, 2}, Setting{0, 1, 0.02F, 0.6F}}) {
      const Applied theirs =
          applied(chain_of({llama_sampler_init_top_k(s.k), llama_sampler_init_top_p(s.p, 1),
                            llama_sampler_init_min_p(s.min_p, 1),
                            llama_sampler_init_temp(s.temperature), llama_sampler_init_dist(1)}),
                  row);
      const auto ours = [&](double slack) {
        return probabilities(row, {.temperature = s.temperature,
                                   .top_k = s.k,
                                   .top_p = s.p < 1 ? s.p + slack : 1,
                                   .min_p = s.min_p,
                                   .filter_order = FilterOrder::llama_cpp})
            .values;
      };
      const auto size = [](const Row& p) {
        return p.size() - std::count(p.begin(), p.end(), 0.0F);
      };
      // Its float32 sums may put the cut on the other side of a token that is very near it.
      ASSERT_GE(theirs.kept.size(), size(ours(-1e-5)));
      ASSERT_LE(theirs.kept.size(), size(ours(1e-5)));
      const Row exact = ours(0);
      if (size(exact) == theirs.kept.size()) {
        for (const llama_token_data& token : theirs.kept) {
          ASSERT_NEAR(exact[token.id], token.p, 1e-4 * token.p);
        }
      }
    }
  }
}

TEST(Llama, TheAdapterDrawsAsSampleDoesThroughAcceptCloneAndReset) {
  const std::vector<Row> rows = real_rows();
  const SampleOptions settings = {.top_p = 0.9, .seed = 7, .repetition_penalty = 1.5};
  llama_sampler_ptr sampler(make_llama_sampler(kVocab, settings, 10));
  std::vector<int32_t> history;
  for (const Row& row : rows) {
    SampleOptions options = settings;
    options.position = 10 + history.size();
    options.history = history;
    ASSERT_EQ(applied(sampler, row).selected, sample(row, options).tokens[0]);
    history.push_back(applied(sampler, row).selected);
    llama_sampler_accept(sampler.get(), history.back());
    sampler.reset(llama_sampler_clone(sampler.get()));
  }
  llama_sampler_reset(sampler.get());
  EXPECT_EQ(applied(sampler, rows[0]).selected, history[0]);
}

TEST(Llama, TheAdapterSetsTheProbabilitiesThatDistDoes) {
  for (const Row& row : real_rows()) {
    const Applied theirs =
        applied(chain_of({llama_sampler_init_top_k(20), llama_sampler_init_temp(0.5F),
                          llama_sampler_init_dist(1)}),
                row);
    const Applied ours = applied(
        chain_of({llama_sampler_init_top_k(20), make_llama_sampler(kVocab, {.temperature = 0.5})}),
        row);
    ASSERT_EQ(ours.kept.size(), theirs.kept.size());
    for (size_t i = 0; i < ours.kept.size(); ++i) {
      EXPECT_NEAR(ours.kept[i].p, theirs.kept[i].p, 1e-4 * theirs.kept[i].p);
    }
  }
}

TEST(Llama, TheAdapterEndsAChainThatReordersCandidates) {
  const auto chain =
      chain_of({llama_sampler_init_top_k(20), make_llama_sampler(kVocab, {.seed = 3})});
  for (const Row& row : real_rows()) {
    EXPECT_EQ(applied(chain, row).selected,
              sample(row, {.top_k = 20, .seed = 3, .position = 0}).tokens[0]);
  }
  EXPECT_THROW(make_llama_sampler(kVocab, {.top_p = 2}), std::invalid_argument);
}

}  // namespace
}  // namespace lotcast
