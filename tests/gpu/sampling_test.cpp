// The sampling kernels give the CPU's bits.
#include "golden.h"
#include "mirror.h"

namespace lotcast::test {
namespace {

Draw sample_on(Mirror& gpu, const View& logits, const SampleOptions& options) {
  return gpu.draw({logits.shape, options.logprobs, false},
                  [&](const DrawView& out) { sample(gpu.in(logits), options, out); });
}

Draw sample_from_probs_on(Mirror& gpu, const View& probs, const ProbsOptions& options) {
  return gpu.draw({probs.shape, {}, false},
                  [&](const DrawView& out) { sample_from_probs(gpu.in(probs), options, out); });
}

Draw verify_on(Mirror& gpu, const View& logits, const Drafts& drafts,
               const SampleOptions& options) {
  const Drafts there = {gpu.in(drafts.tokens), drafts.parents, gpu.in(drafts.probs)};
  return gpu.draw({logits.shape, options.logprobs, true},
                  [&](const DrawView& out) { verify(gpu.in(logits), there, options, out); });
}

struct OnGpu {
  int turn = 0;

  Draw sample(const View& row, const SampleOptions& options) {
    Mirror gpu(gpus()[turn++ / 3 % gpus().size()]);
    return sample_on(gpu, row, options);
  }
  Draw verify(const View& nodes, const Drafts& drafts, const SampleOptions& options) {
    Mirror gpu(gpus()[turn++ % gpus().size()]);
    return verify_on(gpu, nodes, drafts, options);
  }
  Draw sample_from_probs(const View& row, const ProbsOptions& options) {
    Mirror gpu(gpus()[turn++ % gpus().size()]);
    return sample_from_probs_on(gpu, row, options);
  }
};

TEST(Gpu, GivesTheFrozenBits) {
  OnGpu calls;
  golden::check_all(calls);
}

TEST(Gpu, ExactCasesGiveTheCpusBits) {
  cases::each_exact([](const auto& name, const auto& logits, const SampleOptions& options,
                       const auto& /*wanted*/) {
    SCOPED_TRACE(name);
    Mirror gpu(gpus()[0]);
    const Dims shape = {1, std::ssize(logits)};
    const View rows(logits.data(), shape);
    expect_same(
        gpu.values<float>(shape, 1, [&](auto out) { probabilities(gpu.in(rows), options, out); }),
        probabilities(rows, options));
  });
}

TEST(Gpu, RandomRequestsGiveTheCpusBits) {
  for_each_seed(240, [](Mirror& gpu, int seed) {
    RandomRequest request(seed);
    const Dims shape = {RandomRequest::kRows, request.width};
    // Any bits are also half-precision numbers, and some of those are NaN.
    const View logits =
        seed % 3 == 0
            ? View(request.floats.data(), shape)
            : View(request.halves.data(), seed % 3 == 1 ? DType::bfloat16 : DType::float16, shape);
    SampleOptions& host = request.options;
    host.valid_vocab_size =
        request.width - (seed % 5 == 0 && !host.history.present ? request.width / 3 : 0);
    host.logprobs = seed % 7 < 2 ? PerRow() : host.logprobs;
    const SampleOptions options = seed % 4 < 2 ? gpu.in(host) : host;
    const Draw expected = sample(logits, host);
    expect_same(sample_on(gpu, logits, options), expected);
    const View there = gpu.in(logits);
    expect_same(gpu.values<float>({shape[0]}, shape[0],
                                  [&](auto out) { score(there, expected.tokens, options, out); }),
                score(logits, expected.tokens, host));
    expect_same(gpu.values<int32_t>(mask_shape(shape), shape[0],
                                    [&](auto out) { kept(there, options, out); }),
                kept(logits, host));
    const Values<float> probs = probabilities(logits, host);
    expect_same(
        gpu.values<float>(shape, shape[0], [&](auto out) { probabilities(there, options, out); }),
        probs);
    const ProbsOptions noise = {.seed = seed, .position = 3};
    for (const View& rows : {View(probs.values.data(), shape), logits}) {
      expect_same(sample_from_probs_on(gpu, rows, noise), sample_from_probs(rows, noise));
    }
  });
}

TEST(Gpu, LongRowsOfEveryShapeGiveTheCpusBits) {
  const SampleOptions modes[] = {
      {.temperature = 0},
      {.temperature = 0.8},
      {.top_k = 50, .top_p = 0.9},
      {.top_p = 0.9},
      {.min_p = 0.05},
      {.top_k = 50, .logprobs = 5},
      {.top_k = 3000, .top_p = 0.9},
      {.top_p = 0.95, .logprobs = 1500, .logprobs_mode = LogprobsMode::processed}};
  for_each_seed(5 * std::ssize(modes), [&](Mirror& gpu, int seed) {
    std::vector<float> row(seed == 2 ? kMaxVocabSize : seed % 3 == 0 ? 262144 : 128256);
    std::mt19937 random(seed);
    for (size_t i = 0; i < row.size(); ++i) {
      const float kinds[] = {-1.5F * std::log(1.0F + static_cast<float>(random() % row.size())), 0,
                             1e-5F * static_cast<float>(i), i % 997 == 0 ? 1 : -INFINITY,
                             std::round(std::normal_distribution<float>()(random))};
      row[i] = kinds[seed % 5];
    }
    SampleOptions options = modes[seed / 5];
    options.seed = seed;
    options.position = 1;
    expect_same(sample_on(gpu, row, options), sample(row, options));
  });
}

// It is short enough for compute-sanitizer, and its rows are long enough for a cluster.
TEST(Gpu, AFewOfEachModeGiveTheCpusBits) {
  std::mt19937 random(0);
  const std::vector<float> row = cases::row(random, 40001, cases::all("shape").at("broad"));
  const std::vector<int32_t> mask(row.size() / 32 + 1, 0x7EFFFFFD);
  const std::vector<int32_t> history = {5, 70, 5, 40000, 20000};
  for (const auto& [name, mode] : cases::all("mode")) {
    SCOPED_TRACE(name);
    Mirror gpu(gpus()[0]);
    SampleOptions options = mode.options();
    options.seed = options.position = 1;
    expect_same(sample_on(gpu, row, gpu.in(options)), sample(row, options));
    options.allowed = mask;
    options.history = history;
    options.presence_penalty = -9.0;
    expect_same(sample_on(gpu, row, gpu.in(options)), sample(row, options));
  }
  Mirror gpu(gpus()[0]);
  const Values<float> probs = probabilities(row);
  const ProbsOptions noise = {.seed = 1, .position = 1};
  expect_same(sample_from_probs_on(gpu, probs.values, noise),
              sample_from_probs(probs.values, noise));
}

// As in a real vocabulary, the likeliest tokens are neighbours. Each count takes another way to a
// list.
TEST(Gpu, TopKAmongNeighboursGivesTheCpusBits) {
  const int counts[] = {100, 200, 700, 1024, 1025, 3000};
  for_each_seed(4 * std::ssize(counts), [&](Mirror& gpu, int seed) {
    std::mt19937 random(seed);
    std::vector<float> row(40000, -INFINITY);
    const uint32_t values = seed % 4 < 2 ? 1 << 20 : 3;
    std::generate_n(row.begin() + 64, counts[seed / 4],
                    [&] { return static_cast<float>(random() % values) / values; });
    const SampleOptions options = {
        .top_k = 50, .top_p = 0.9, .seed = seed, .position = 0, .logprobs = 60};
    expect_same(sample_on(gpu, row, options), sample(row, options));
  });
}

// Each CTA lists these tokens in an order of its own. That must not decide which passes it joins.
TEST(Gpu, AClusterAgreesWhateverOrderItListsTokensIn) {
  for_each_seed(60, [](Mirror&, int seed) {
    std::mt19937 random(seed);
    std::vector<float> row(40000, -20);
    SampleOptions options = {.seed = seed, .position = 0};
    if (seed % 6 == 0) {
      std::generate_n(row.begin(), 1500, [&] { return random() % 17 == 0 ? 1.0F : 0.0F; });
      options.top_k = 50;
    } else {
      // The drawn token is often just past the reported ones.
      std::generate_n(row.begin() + 64, 200,
                      [&] { return std::uniform_real_distribution<float>()(random); });
      options.min_p = 0.6;
      options.logprobs = 60;
    }
    Mirror clustered(gpus()[0]);
    expect_same(sample_on(clustered, row, options), sample(row, options));
  });
}

// The two scores differ by less than float32 can show.
TEST(Gpu, ARaceThatIsTooCloseToEstimateGivesTheCpusToken) {
  for_each_seed(40, [](Mirror& gpu, int seed) {
    const auto log_variate = [&](uint32_t id) {
      const numerics::Noise noise = {static_cast<uint64_t>(seed), 0, 0};
      return std::log(numerics::variate(numerics::token_bits(noise, id), id));
    };
    std::vector<float> row(5000, -40);
    row[70] = 0;
    row[4321] = static_cast<float>(log_variate(4321) - log_variate(70));
    const SampleOptions options = {.top_k = seed % 4 < 2 ? 0 : 5, .seed = seed, .position = 0};
    expect_same(sample_on(gpu, row, options), sample(row, options));
  });
}

TEST(Gpu, ARaceWithMoreRunnersThanFitGivesTheCpusToken) {
  std::vector<float> row(128256, -30);
  std::fill_n(row.begin(), 6400, 0);
  for_each_seed(6, [&](Mirror& gpu, int seed) {
    const SampleOptions options = {.seed = seed, .position = 0};
    expect_same(sample_on(gpu, row, options), sample(row, options));
  });
}

// The first three entries add up to the uniform and the rest to what is left of 1, but for
// rounding.
TEST(Gpu, ATargetAtABoundaryOfTheCdfGivesTheCpusToken) {
  for_each_seed(40, [](Mirror& gpu, int seed) {
    const double uniform = numerics::cdf_uniform({static_cast<uint64_t>(seed), 0, 0}, false);
    std::vector<float> row(5000);
    int id = 0;
    for (double left : {uniform, 1 - uniform}) {
      for (int part = 0; part < 3; ++part, id += seed % 4 < 2 ? 3 : 700) {
        row[id] = std::nextafter(static_cast<float>(left), 0.0F);
        left -= row[id];
      }
    }
    const ProbsOptions noise = {.seed = seed, .position = 0};
    expect_same(sample_from_probs_on(gpu, row, noise), sample_from_probs(row, noise));
  });
}

TEST(Gpu, NumbersOfEveryTypeAreReadFromDeviceMemory) {
  std::mt19937 random(0);
  const std::vector<float> logits = cases::row(random, 600, cases::all("shape").at("flat"));
  const View rows(logits.data(), {2, 300});
  const std::vector<BFloat16> bfloats = {{0x3F00}, {0x4000}};
  const std::vector<Float16> halves = {{0x3800}, {0x4000}};
  const std::vector<int32_t> narrow = {-1, 3};
  const std::vector<uint32_t> unsigned_narrow = {UINT32_MAX, 3};
  const std::vector<uint64_t> wide = {UINT64_MAX, 3};
  const SampleOptions cases[] = {
      {.temperature = bfloats, .top_k = narrow, .seed = narrow},
      {.temperature = halves, .top_k = wide, .seed = wide},
      {.temperature = unsigned_narrow, .top_k = unsigned_narrow, .seed = unsigned_narrow}};
  for_each_seed(std::ssize(cases), [&](Mirror& gpu, int index) {
    SampleOptions options = cases[index];
    options.position = options.logprobs = 1;
    options.logprobs_mode = LogprobsMode::processed;
    expect_same(sample_on(gpu, rows, gpu.in(options)), sample(rows, options));
  });
}

TEST(Gpu, VerifyGivesTheCpusBits) {
  for_each_seed(120, [](Mirror& gpu, int seed) {
    RandomRequest request(seed);
    request.options.frequency_penalty = 0.5;  // With no history too, since drafts count.
    const View logits(request.floats.data(), {1, 3, request.width});
    std::vector<int32_t> tokens = {-1, -1};
    Drafts drafts = {.tokens = {tokens.data(), {1, 2}}};
    for (int known = 0; known < seed % 3; ++known) {
      tokens[known] = verify(logits, drafts, request.options).tokens[known];
    }
    const std::vector<int64_t> siblings = {0, 0};
    const Values<float> probs =
        probabilities({request.floats.data(), {2, request.width}}, {.temperature = 2});
    if (seed % 4 >= 2) {
      drafts.probs = {probs.values.data(), {1, 2, request.width}};
    } else if (seed % 5 == 0) {
      drafts.parents = siblings;
    }
    expect_same(verify_on(gpu, logits, drafts, gpu.in(request.options)),
                verify(logits, drafts, request.options));
  });
}

TEST(Gpu, ABadValueInDeviceMemorySpoilsOnlyItsRow) {
  const std::vector<float> logits = {1, 3, 2, 1, 3, 2};
  const std::vector<float> negative = {-1, 1};
  const std::vector<float> first_only = {1, 0};
  const std::vector<float> nan = {NAN, 1};
  const std::vector<int64_t> low = {-2, 1};
  const std::vector<int64_t> high = {int64_t{1} << 32, 1};
  const std::vector<int64_t> fine = {0, 1};
  const auto lists = [](const auto& values) { return View(values.data(), {2, 1}); };
  const SampleOptions cases[] = {{.temperature = negative},
                                 {.top_k = low},
                                 {.top_p = nan},
                                 {.min_p = negative},
                                 {.position = low},
                                 {.stream = high},
                                 {.bias = {lists(high), lists(negative)}},
                                 {.bias = {lists(fine), lists(nan)}},
                                 {.history = lists(high)},
                                 {.history = lists(fine), .prompt_length = high},
                                 {.history = lists(fine), .repetition_penalty = negative},
                                 {.history = lists(fine), .frequency_penalty = nan},
                                 {.presence_penalty = first_only},
                                 {.allowed_ids = lists(high)}};
  for_each_seed(std::ssize(cases), [&](Mirror& gpu, int index) {
    SampleOptions options = gpu.in(cases[index]);
    options.bad_token = -7;
    const Draw draw = sample_on(gpu, {logits.data(), {2, 3}}, options);
    EXPECT_EQ(draw.status, (std::vector{Status::bad_parameter, Status::ok}));
    EXPECT_EQ(draw.tokens[0], -7);
    EXPECT_THROW(draw.check(), std::domain_error);
    EXPECT_THROW(sample({logits.data(), {2, 3}}, cases[index]), std::invalid_argument);
  });
}

TEST(Gpu, AKeptSetMayReplaceItsLogits) {
  for_each_seed(24, [](Mirror& gpu, int seed) {
    RandomRequest request(seed);
    const MutableView rows(request.floats.data(), {RandomRequest::kRows, request.width});
    const Values<float> expected = probabilities(rows, request.options);
    const MutableView there = gpu.out(rows);
    probabilities(there, request.options, {there});
    gpu.finish();
    EXPECT_TRUE(same_bits(request.floats, expected.values));
  });
}

TEST(Gpu, ArraysInTheWrongMemoryAreRefused) {
  Mirror gpu(0);
  const std::vector<float> row = {1, 2};
  const Device cpu = open_device({{.backend = "cpu"}});
  EXPECT_THROW(sample(row, gpu.in(SampleOptions{.temperature = 1.0})), TypeError);
  EXPECT_THROW(sample(gpu.in(row)), TypeError);
  EXPECT_THROW(sample_on(gpu, row, {.device = &cpu}), TypeError);
}

TEST(Gpu, AnOpenedDeviceServesHostAndDeviceArraysWithEitherNumberOfQueues) {
  for_each_seed(2, [](Mirror& gpu, int seed) {
    Device device = open_device({{.backend = "cuda",
                                  .index = gpu.location.gpu,
                                  .queues = seed + 1,
                                  .workspace_bytes = 1 << 20,
                                  .allow_fallback = false}});
    EXPECT_EQ(device.describe().opened.queues, seed + 1);
    EXPECT_GE(device.describe().gpu->capability, 80);
    const std::vector<float> logits(2000);
    const std::vector<int64_t> seeds = {4, 5};
    const SampleOptions options = {.seed = seeds, .position = 0, .device = &device};
    expect_same(sample_on(gpu, {logits.data(), {2, 1000}}, options),
                sample({logits.data(), {2, 1000}}, options));
    device.close();
    EXPECT_THROW(sample_on(gpu, {logits.data(), {2, 1000}}, options), std::runtime_error);
  });
}

}  // namespace
}  // namespace lotcast::test
