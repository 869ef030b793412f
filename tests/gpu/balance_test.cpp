// The balancing kernels give the CPU's bits.
#include "ranks.h"

namespace lotcast::test {
namespace {

struct Layer {
  explicit Layer(int seed)
      : random(seed),
        ranks(seed % 10 == 0 ? 32 + seed % 20 * 5 : 1 + static_cast<int>(random() % 7)) {
    placement.resize(ranks * (1 + random() % 9));
    experts = seed % 10 == 0 ? std::ssize(placement) * 8 / 9
                             : static_cast<int64_t>(1 + random() % placement.size());
    for (int64_t slot = 0; slot < std::ssize(placement); ++slot) {
      placement[slot] = static_cast<int32_t>(slot < experts ? slot : random() % experts);
    }
    std::shuffle(placement.begin(), placement.end(), random);
  }

  std::vector<int64_t> ids(size_t size) {
    std::vector<int64_t> made(size);
    std::generate(made.begin(), made.end(),
                  [&] { return random() % (2 + random() % experts) - 1; });
    return made;
  }

  std::mt19937 random;
  int ranks;
  int64_t experts;
  std::vector<int32_t> placement;
};

TEST(GpuBalancer, SolveRouteAndDispatchGiveTheCpusResults) {
  for_each_seed(100, [](Mirror& gpu, int seed) {
    Layer layer(seed);
    Balancer balancer(seed % 3 == 0 ? gpu.in(layer.placement) : View(layer.placement), layer.ranks);
    const auto objective = static_cast<Objective>(seed / 2 % 2);
    const int64_t rows = seed % 10 == 0 ? 4096 : seed % 11 * 13;
    const std::vector<int64_t> held = layer.ids(rows * 9);
    const View ids(held.data(), {rows, 8}, {seed % 3 == 1 ? 9 : 8, 1});
    const View there = gpu.in(ids);
    const Dims table = {balancer.experts(), balancer.max_copies()};

    std::vector<int64_t> counts(layer.experts);
    std::vector<int64_t> counted = counts;
    balancer.count(ids, rows / 2, counts);
    const int64_t half = rows / 2;
    balancer.count(there, View(gpu.in(View(&half, Dims()))), gpu.out(MutableView(counted)));
    const Split expected = balancer.solve(counts, objective);
    Split split = balancer.solve(std::vector<int64_t>(layer.experts, 1));
    balancer.solve(gpu.in(counts), objective,
                   {gpu.out(MutableView(split.quotas)), gpu.out(MutableView(split.rank_loads)),
                    gpu.out(MutableView{&split.peak, Dims()}),
                    gpu.out(MutableView{split.probabilities.data(), table})});

    std::vector<std::vector<int64_t>> slots(6, std::vector<int64_t>(rows * 8, 7));
    const auto out = [&](int which) { return MutableView(slots[which].data(), ids.shape); };
    const RouteOptions options = {objective,
                                  rows - rows / 5,
                                  {},
                                  seed % 5 == 0 ? std::optional<int64_t>() : seed % layer.ranks};
    balancer.route(ids, options, out(0));
    balancer.route(there, options, gpu.out(out(1)));
    const std::vector<int32_t> replicas = balancer.replicas();
    const View shares(expected.probabilities.data(), table);
    const DispatchOptions seeded = {.seed = seed, .position = 2};
    dispatch_probability(ids, shares, {replicas.data(), table}, seeded, out(2));
    dispatch_probability(there, gpu.in(shares), {replicas.data(), table}, seeded, gpu.out(out(3)));
    std::vector<float> uniforms(rows * 8);
    std::generate(uniforms.begin(), uniforms.end(),
                  [&] { return static_cast<float>(layer.random() % 9) / 8; });
    const View given(uniforms.data(), ids.shape);
    dispatch_probability(ids, shares, {replicas.data(), table}, {given}, out(4));
    dispatch_probability(there, shares, gpu.in(View(replicas.data(), table)), {gpu.in(given)},
                         gpu.out(out(5)));

    gpu.fetch();
    balancer.check();
    EXPECT_EQ(counted, counts);
    EXPECT_EQ(split.quotas, expected.quotas);
    EXPECT_EQ(split.rank_loads, expected.rank_loads);
    EXPECT_EQ(split.peak, expected.peak);
    EXPECT_EQ(split.probabilities, expected.probabilities);
    for (const int which : {0, 2, 4}) {
      EXPECT_EQ(slots[which + 1], slots[which]);
    }
  });
}

TEST(GpuBalancer, RanksRouteAsTheyDoOnTheHost) {
  for_each_seed(12, [](Mirror& first, int seed) {
    Layer layer(seed + 1);
    constexpr int kSources = 3;
    std::vector<std::vector<int64_t>> ids;
    std::vector<int64_t> counts(kSources * layer.experts);
    for (int rank = 0; rank < kSources; ++rank) {
      Balancer(layer.placement, layer.ranks)
          .count(ids.emplace_back(layer.ids(rank * 300)), {},
                 {&counts[rank * layer.experts], {layer.experts}});
    }
    run_ranks(first.location.gpu, kSources, [&](Mirror& gpu, ThreadRank& group) {
      Balancer balancer(layer.placement, layer.ranks);
      const std::vector<int64_t>& mine = ids[group.rank()];
      std::vector<int64_t> expected = mine;
      std::vector<int64_t> gathered = mine;
      std::vector<int64_t> grouped = mine;
      const RouteOptions options = {.counts = {counts.data(), {kSources, layer.experts}},
                                    .rank = group.rank()};
      balancer.route(mine, options, expected);
      balancer.route(gpu.in(mine), options, gpu.out(MutableView(gathered)));
      const MutableView in_place = gpu.out(MutableView(grouped));
      balancer.route(in_place, {.group = &group}, in_place);
      gpu.fetch();
      balancer.check();
      EXPECT_EQ(gathered, expected);
      EXPECT_EQ(grouped, expected);
      balancer.route(gpu.in(mine),
                     {.objective = static_cast<Objective>(group.rank() % 2), .group = &group},
                     in_place);
      EXPECT_THROW(balancer.check(), std::domain_error);
    });
  });
}

struct Solution {
  std::vector<double> x;
  double objective = 0;
  LpStatus status{};

  LpView view() { return {x, {&objective, Dims()}, {&status, Dims()}}; }
  LpView view(Mirror& gpu) {
    return {gpu.out(view().x), gpu.out(view().objective), gpu.out(view().status)};
  }
};

TEST(GpuBalancer, TheLinearProgramGivesTheCpusBits) {
  for_each_seed(24, [](Mirror& gpu, int seed) {
    Layer layer(seed);
    Balancer balancer(layer.placement, layer.ranks);
    std::vector<int64_t> counts(layer.experts);
    balancer.count(layer.ids(1 + seed * 20), {}, counts);
    const LinearProgram expected = balancer.linear_program(counts);
    LinearProgram program = balancer.linear_program(std::vector<int64_t>(layer.experts));
    const Dims shape = balancer.program_shape();
    const ProgramView there = {gpu.out(MutableView{program.a.data(), shape}),
                               gpu.out(MutableView(program.b)), gpu.out(MutableView(program.c))};
    balancer.linear_program(gpu.in(counts), there);
    Solution cpu = {std::vector<double>(shape[1])};
    Solution found = cpu;
    const LpView solved = found.view(gpu);
    solve_lp({expected.a.data(), shape}, expected.b, expected.c, cpu.view());
    solve_lp(there.a, there.b, there.c, solved);
    const Dims table = {balancer.experts(), balancer.max_copies()};
    std::vector<float> cpu_shares(table.product());
    std::vector<float> shares = cpu_shares;
    balancer.probabilities_from(cpu.x, counts, {cpu_shares.data(), table});
    balancer.probabilities_from(solved.x, counts, gpu.out(MutableView{shares.data(), table}));
    gpu.fetch();
    balancer.check();
    EXPECT_TRUE(program.a == expected.a && program.b == expected.b && program.c == expected.c);
    EXPECT_EQ(found.status, LpStatus::optimal);
    EXPECT_TRUE(same_bits(found.x, cpu.x));
    EXPECT_EQ(found.objective, cpu.objective);
    EXPECT_EQ(shares, cpu_shares);
  });
}

TEST(GpuBalancer, ABatchOfProgramsHasAStatusEach) {
  for_each_seed(2, [](Mirror& gpu, int) {
    const std::vector<float> a = {1, 1, 1, 1, 1, -1, NAN, 1};
    const std::vector<double> b = {1, -1, 0, 1};
    std::vector<double> x(8);
    std::vector<double> objective(4);
    std::vector<LpStatus> status(4);
    solve_lp(gpu.in(View(a.data(), {4, 1, 2})), {b.data(), {4, 1}}, std::vector{-1.0, -2.0},
             {gpu.out(MutableView{x.data(), {4, 2}}), gpu.out(MutableView(objective)),
              gpu.out(MutableView(status))});
    gpu.fetch();
    EXPECT_EQ(status, (std::vector{LpStatus::optimal, LpStatus::infeasible, LpStatus::unbounded,
                                   LpStatus::bad_input}));
    EXPECT_NEAR(objective[0], -2, 1e-7);
    EXPECT_TRUE(
        std::all_of(x.begin() + 2, x.end(), [](double value) { return std::isnan(value); }));
  });
}

TEST(GpuBalancer, BadValuesRouteToNoSlotAndCheckRaisesOnce) {
  Mirror gpu(0);
  Balancer balancer(std::vector{0, 1, 1, 2}, 2);
  const std::vector<int64_t> ids = {0, 3, -2, int64_t{1} << 32, -1, 2};
  std::vector<int64_t> slots(ids.size());
  const MutableView out = gpu.out(MutableView(slots));
  const auto expect_fault = [&](const std::vector<int64_t>& expected) {
    gpu.fetch();
    EXPECT_EQ(slots, expected);
    EXPECT_THROW(balancer.check(), std::domain_error);
    EXPECT_NO_THROW(balancer.check());
  };
  balancer.route(gpu.in(ids), {}, out);
  expect_fault({0, -1, -1, -1, -1, 3});
  const std::vector<int64_t> fine(ids.size(), 1);
  for (const std::vector<double>& counts :
       {std::vector<double>{0, 6, 0, 0, -1, 0}, {0, 5, 0, 0, 0, 0}}) {
    balancer.route(gpu.in(fine), {.counts = gpu.in(View(counts.data(), {2, 3})), .rank = 0}, out);
    expect_fault(std::vector<int64_t>(ids.size(), -1));
  }
  const std::vector<float> shares = {1, 0, 1, 0, -1, 0};
  dispatch_probability(gpu.in(ids), gpu.in(View(shares.data(), {3, 2})),
                       {balancer.replicas().data(), {3, 2}}, {}, out);
  gpu.fetch();
  EXPECT_EQ(slots, (std::vector<int64_t>{0, -1, -1, -1, -1, -1}));
  EXPECT_THROW(Balancer(std::vector{0}, 1).check(), std::domain_error);
}

}  // namespace
}  // namespace lotcast::test
