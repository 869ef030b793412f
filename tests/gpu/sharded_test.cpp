// Shards on a GPU, in one process and in a group, give the unsharded bits.
#include <numeric>

#include "ranks.h"

namespace lotcast::test {
namespace {

// Short lists and modes with no cut, half of the time, since those are what summaries settle.
RandomRequest& varied(RandomRequest& request, int seed) {
  if (seed % 4 < 2) {
    request.options.top_k = seed % 3 * 20;
    request.options.logprobs = seed % 5 - 1;
  }
  return request;
}

TEST(GpuShards, AnyMeshGivesTheUnshardedBits) {
  for_each_seed(160, [](Mirror& gpu, int seed) {
    RandomRequest request(seed);
    const SampleOptions& host = varied(request, seed).options;
    const Logits whole(request.floats.data(), {RandomRequest::kRows, request.width});
    const Layout layout({RandomRequest::kRows, request.width}, Mesh({2, seed % 7 + 1}),
                        {seed % 3 == 0 ? Shard(0) : Replicate(), Shard(-1)});
    const DistributedArray<float> array = distribute(request.floats, layout);
    Logits sharded = array;
    sharded.location = gpu.location;
    for (Logits::Piece& piece : sharded.pieces) {
      piece.view = gpu.in(piece.view);
    }
    const SampleOptions options = seed % 5 == 0 ? gpu.in(host) : host;
    const Draw expected = sample(whole, host);
    expect_same(gpu.draw({whole.shape, host.logprobs, false},
                         [&](auto out) { sample(sharded, options, out); }),
                expected);
    expect_same(gpu.values<float>({whole.shape[0]}, whole.shape[0],
                                  [&](auto out) { score(sharded, expected.tokens, options, out); }),
                score(whole, expected.tokens, host));
  });
}

TEST(GpuShards, EveryRankOfAGroupGetsTheUnshardedBits) {
  for_each_seed(100, [](Mirror& first, int seed) {
    RandomRequest request(seed);
    const SampleOptions& host = varied(request, seed).options;
    const int64_t width = request.width;
    const View nodes(request.halves.data(), {1, 3, width});
    std::vector<int32_t> tokens = {-1, -1};
    Drafts drafts = {.tokens = {tokens.data(), {1, 2}}};
    tokens[0] = verify(nodes, drafts, host).tokens[0];
    const std::vector<float> uniform(2 * width, 1);
    drafts.probs = seed % 9 == 0 ? View(uniform.data(), {1, 2, width}) : View();
    const Draw sampled = sample({request.halves.data(), {3, width}}, host);
    const Draw verified = verify(nodes, drafts, host);
    const bool sized = seed % 3 == 0;
    const int64_t chunk = (width + 2) / 3;
    const int64_t cuts[] = {0, seed % 2 == 0 ? chunk : width / 7, std::min(2 * chunk, width),
                            width};
    run_ranks(first.location.gpu, 3, [&](Mirror& gpu, ThreadRank& group) {
      const int64_t begin = cuts[group.rank()];
      const int64_t columns = cuts[group.rank() + 1] - begin;
      SampleOptions options = seed % 5 == 0 ? gpu.in(host) : host;
      options.group = &group;
      options.vocab_offset = begin;
      Sampler own({.vocab_size = width});
      Sampler& sampler = sized ? own : Sampler::for_this_thread();
      const View mine = gpu.in(View(request.halves.data() + begin, {3, columns}, {width, 1}));
      expect_same(gpu.draw({mine.shape, host.logprobs, false},
                           [&](auto out) { sampler.sample(mine, options, out); }),
                  sampled);
      const View tree =
          View(mine.data, mine.dtype, {1, 3, columns}, {0, width, 1}).at(gpu.location);
      const Drafts there = {gpu.in(drafts.tokens), {}, gpu.in(drafts.probs)};
      expect_same(gpu.draw({tree.shape, host.logprobs, true},
                           [&](auto out) { sampler.verify(tree, there, options, out); }),
                  verified);
    });
  });
}

Draw sample_slice(Mirror& gpu, ThreadRank& group, SampleOptions options, int64_t step = 1000) {
  const std::vector<float> flat(2000);
  options.group = &group;
  options.vocab_offset = group.rank() * step;
  const View mine = gpu.in(View(flat.data(), {2, 1000}));
  Sampler sampler({.vocab_size = 2000, .max_top_k = 64});
  return gpu.draw({mine.shape, options.logprobs, false},
                  [&](auto out) { sampler.sample(mine, options, out); });
}

TEST(GpuShards, TheHostPicksFewAndSmallRounds) {
  const std::vector<int32_t> ks = {5, 2000};
  const std::pair<SampleOptions, size_t> cases[] = {{{.temperature = 0}, 1},
                                                    {{.min_p = 0.1}, 1},
                                                    {{.top_k = ks}, 1},
                                                    {{.top_p = 0.9}, 2},
                                                    {{.top_k = ks, .top_p = 0.9}, 2},
                                                    {{.top_k = 50, .logprobs = 5}, 2}};
  for (const auto& one : cases) {
    Draw draws[2];
    run_ranks(0, 2, [&](Mirror& gpu, ThreadRank& group) {
      draws[group.rank()] = sample_slice(gpu, group, gpu.in(one.first));
      EXPECT_EQ(group.sent.size(), one.second);
      EXPECT_LE(std::accumulate(group.sent.begin(), group.sent.end(), size_t{0}), 2 * 1536);
    });
    draws[0].check();
    expect_same(draws[0], draws[1]);
  }
}

TEST(GpuShards, ASliceThatOutgrowsASamplersMessageIsAStatusOnEveryRank) {
  run_ranks(0, 2, [&](Mirror& gpu, ThreadRank& group) {
    Sampler sampler({.vocab_size = 2000});
    const auto status = [&](int64_t cut) {
      const View mine = gpu.in(std::vector<float>(group.rank() == 0 ? cut : 2000 - cut));
      const SampleOptions options = {
          .top_k = 100, .top_p = 0.9, .group = &group, .vocab_offset = group.rank() * cut};
      return gpu
          .draw({mine.shape, {}, false}, [&](auto out) { sampler.sample(mine, options, out); })
          .status[0];
    };
    EXPECT_EQ(status(1200), Status::ok);
    EXPECT_EQ(status(1300), Status::ranks_disagree);
    sampler.release();
    EXPECT_EQ(status(1300), Status::ok);
  });
}

TEST(GpuShards, TooManyContendersOnOneShardAreAStatusOnEveryRank) {
  const std::vector<float> slices[] = {row_of_contenders(), std::vector<float>(100)};
  run_ranks(0, 2, [&](Mirror& gpu, ThreadRank& group) {
    const View mine = gpu.in(slices[group.rank()]);
    for (const int seed : {1, 2}) {
      const SampleOptions options = {.top_p = 0.9,
                                     .seed = seed,
                                     .position = 0,
                                     .group = &group,
                                     .vocab_offset = 100 * group.rank()};
      const Draw draw =
          gpu.draw({mine.shape, {}, false}, [&](auto out) { sample(mine, options, out); });
      EXPECT_EQ(draw.status[0], seed == 1 ? Status::front_overflow : Status::ok);
      EXPECT_EQ(draw.tokens[0] < 0, seed == 1);
    }
  });
}

TEST(GpuShards, IdsGivenAsAMaskAreAStatusWhereTheHostLacksTheWidth) {
  run_ranks(0, 2, [&](Mirror& gpu, ThreadRank& group) {
    const std::vector<int32_t> ids = {5, 17, 42};
    const View mine = gpu.in(std::vector<float>(500));
    const SampleOptions options = {
        .allowed = ids, .group = &group, .vocab_offset = 500 * group.rank()};
    EXPECT_EQ(
        gpu.draw({mine.shape, {}, false}, [&](auto out) { sample(mine, options, out); }).status[0],
        Status::bad_parameter);
  });
}

TEST(GpuShards, ARankThatRefusesACallLeavesNoOtherWaiting) {
  // One round; answers; logits, of widths that are new to the Sampler, and then known to it.
  const SampleOptions gathers = {.top_k = 100, .top_p = 0.9};
  run_ranks(0, 2, [&](Mirror& gpu, ThreadRank& group) {
    Sampler sampler({.vocab_size = 2000});
    const View mine = gpu.in(std::vector<float>(1000));
    const auto status = [&](SampleOptions options, bool bad) {
      options.group = &group;
      options.vocab_offset = 1000 * group.rank();
      options.min_p = bad && group.rank() == 1 ? 7 : 0;
      return gpu
          .draw({mine.shape, {}, false}, [&](auto out) { sampler.sample(mine, options, out); })
          .status[0];
    };
    EXPECT_THROW(status(gathers, true), std::invalid_argument);
    for (const SampleOptions& options : {SampleOptions{}, SampleOptions{.top_p = 0.9}, gathers}) {
      EXPECT_EQ(status(options, false), Status::ok);
      if (group.rank() == 0) {
        EXPECT_EQ(status(options, true), Status::ranks_disagree);
      } else {
        EXPECT_THROW(status(options, true), std::invalid_argument);
      }
    }
    EXPECT_EQ(status({}, false), Status::ok);

    Balancer balancer(std::vector{0, 1}, 2);
    const MutableView ids = gpu.in(std::vector{0, 1});
    const auto route = [&] {
      balancer.route(ids, {.valid_rows = 2 + group.rank(), .group = &group}, ids);
      balancer.check();
    };
    if (group.rank() == 0) {
      EXPECT_THROW(route(), std::domain_error);
    } else {
      EXPECT_THROW(route(), std::invalid_argument);
    }
  });
}

TEST(GpuShards, RanksThatDisagreeAllGetAStatus) {
  run_ranks(0, 2, [&](Mirror& gpu, ThreadRank& group) {
    const std::vector<int64_t> seeds = {1, group.rank()};
    const std::vector<int32_t> ks = {65, 64};
    EXPECT_EQ(sample_slice(gpu, group, {.seed = seeds, .position = 0}).status,
              (std::vector{Status::ok, Status::ranks_disagree}));
    EXPECT_EQ(sample_slice(gpu, group, {}, 999).status, std::vector(2, Status::ranks_disagree));
    EXPECT_EQ(sample_slice(gpu, group, gpu.in(SampleOptions{.top_k = ks})).status,
              (std::vector{Status::bad_parameter, Status::ok}));
  });
}

}  // namespace
}  // namespace lotcast::test
