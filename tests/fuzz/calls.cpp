// Every entry point, on any shapes, strides, parameters and ids. A call may refuse its arguments.
// If it does not, its results must agree with another way of getting them.
#include <cstdio>

#include "arguments.h"

namespace lotcast::fuzz {
namespace {

void require(bool holds, const char* promise) {
  if (!holds) {
    std::fprintf(stderr, "broken: %s\n", promise);
    std::abort();
  }
}

const Device& some_device(Arguments& make) {
  static const std::vector<Device> devices = [] {
    std::vector<Device> opened;
    for (const std::string& simd : default_device().describe().simd_targets) {
      opened.push_back(open_device({{.backend = "cpu", .threads = 1, .simd = simd}}));
    }
    return opened;
  }();
  return devices[make.within(0, 11) % devices.size()];
}

SampleOptions some_options(Arguments& make, int64_t rows, int64_t width) {
  const auto real = [&](double low, double high) {
    return make.often() ? make.reals(make.per_row(rows), low, high) : View();
  };
  const auto integer = [&](int64_t low, int64_t high) {
    return make.often() ? make.integers(make.per_row(rows), low, high) : View();
  };
  const Dims lists = {rows, make.within(0, 40)};
  SampleOptions options = {real(0, 2),          integer(-1, make.one_of<int64_t>({5, 70, width})),
                           real(0, 1),          real(0, 1),
                           make.within(0, 255), make.mostly(1),
                           integer(0, 9),       integer(-1, make.one_of({3, 400}))};
  options.logprobs_mode = static_cast<LogprobsMode>(make.within(0, 2));
  options.filter_order = static_cast<FilterOrder>(make.within(0, 3));
  options.allowed =
      make.often() ? make.array(DType::int32, {rows, width / 32 + 1}, 0, 4e9) : MutableView();
  if (make.often() && make.often()) {
    options.allowed = make.array(DType::boolean, {rows, width}, 0, 1.9);
  }
  options.allowed_ids = make.often() && make.often() ? make.integers(lists, -1, width - 1) : View();
  options.bias =
      make.often() ? Bias{make.integers(lists, -1, width - 1), make.reals(lists, -9, 9)} : Bias();
  if (make.often()) {
    options.history = make.integers(lists, -1, width - 1);
    options.prompt_length = integer(0, lists[1]);
    options.repetition_penalty = real(0, 3);
    options.history_length = integer(0, lists[1]);
    options.history_row = integer(0, rows - 1);
    options.prompt = make.often() ? make.integers(lists, -9, width - 1) : View();
    if (make.often()) {
      options.output_counts = make.array(DType::int32, {rows, width}, -1, 2);
      options.prompt_mask = make.array(DType::int32, {rows, width / 32 + 1}, 0, 4e9);
    }
    options.frequency_penalty = real(-2, 2);
    options.presence_penalty = real(-2, 2);
  }
  options.valid_vocab_size = make.often() ? std::optional(make.mostly(width)) : std::nullopt;
  options.device = &some_device(make);
  options.seeded = integer(0, 1);
  options.entropy = 1;
  options.rank_ties = static_cast<RankTies>(make.within(0, 1));
  return options;
}

Logits in_two(const View& whole, int64_t cut) {
  Logits logits = whole;
  logits.pieces = {{whole, 0, 0}, {whole, 0, cut}};
  logits.pieces[0].view.shape.values[whole.shape.count - 1] = cut;
  logits.pieces[1].view.shape.values[whole.shape.count - 1] -= cut;
  logits.pieces[1].view.data = static_cast<const char*>(whole.data) + cut * size_of(whole.dtype);
  return logits;
}

void sampling(Arguments& make) {
  const int64_t rows = make.within(0, 3);
  const int64_t width = make.within(1, make.one_of({9, 200, 6000}));
  const auto type = static_cast<DType>(make.within(0, 2));
  const double spread = make.one_of({1.0, 30.0});
  SampleOptions options = some_options(make, rows, width);
  if (make.often()) {
    const int64_t count = make.within(0, 3);
    Drafts drafts = {make.integers({rows, count}, -1, std::min<int64_t>(width - 1, 2)),
                     make.often() ? make.integers({count}, 0, make.within(0, 1)) : View(),
                     make.often() ? make.array(type, {rows, count, make.within(1, width)}, 0, 1)
                                  : MutableView()};
    Dims shape = {rows, count + 1, width};
    std::vector<int64_t> offsets = {0};
    if (make.often()) {
      while (std::ssize(offsets) <= rows) {
        offsets.push_back(make.mostly(offsets.back() % 64 + make.within(1, count + 1)));
      }
      drafts.node_offsets = offsets;
      shape = {std::clamp<int64_t>(offsets.back(), 0, 64), width};
    }
    const View logits = make.array(type, shape, -spread, spread);
    const Draw draw = verify(logits, drafts, options);
    require(
        rows == 0 || draw.tokens.empty() ||
            verify(in_two(logits, logits.shape.back() / 3), drafts, options).tokens == draw.tokens,
        "shards verify alike");
    return;
  }
  const View logits = make.array(type, {rows, width}, make.often() ? 0 : -spread, spread);
  const Draw draw = sample(logits, options);
  options.device = &some_device(make);
  const Values<int32_t> mask = kept(logits, options);
  for (size_t row = 0; row < draw.tokens.size(); ++row) {
    const int32_t token = draw.tokens[row];
    require(draw.status[row] == mask.status[row], "a row has one status");
    require(token < 0 ||
                (mask.values[row * mask_shape(logits.shape).back() + token / 32] >> token % 32 &
                 1) != 0,
            "the token is kept");
  }
  if (!draw.tokens.empty()) {
    const Draw sharded = sample(in_two(logits, make.within(0, logits.shape.back())), options);
    require(sharded.tokens == draw.tokens && sharded.ranks == draw.ranks &&
                sharded.top_tokens == draw.top_tokens,
            "shards draw alike");
    const Draw scored = score_ranked(in_two(logits, logits.shape.back() / 2),
                                     View(draw.tokens.data(), {std::ssize(draw.tokens)}), options);
    for (size_t row = 0; row < draw.ranks.size(); ++row) {
      require(draw.ranks[row] == 0 || scored.ranks[row] == draw.ranks[row], "score ranks alike");
    }
  }
  probabilities(logits, options);
  sample_from_probs(logits, {.seed = 1, .position = 0, .device = options.device});
  score(logits, make.integers({rows, 2}, -1, width - 1), options);
}

void programs(Arguments& make) {
  const int64_t m = make.within(0, 6);
  const int64_t n = make.within(1, 9);
  const View a = make.reals(make.often() ? Dims{2, m, n} : Dims{m, n}, -1, 1);
  const View b = make.reals({m}, -1, 1);
  const View c = make.reals({n}, -1, 1);
  const Dims shape = lp_shape(a, b, c);
  const Dims batch = shape.count == 2 ? Dims{shape[0]} : Dims();
  solve_lp(a, b, c,
           {make.array(DType::float64, shape, 0, 0), make.array(DType::float64, batch, 0, 0),
            make.array(DType::int32, batch, 0, 0)},
           make.mostly(30));
}

void balancing(Arguments& make) {
  const int64_t ranks = make.within(1, 6);
  const int64_t slots = ranks * make.within(1, 4);
  const int64_t experts = make.within(slots / ranks, slots);
  const PlacementOptions options = {
      make.mostly(slots),
      make.mostly(ranks),
      make.mostly(make.within(1, 2)),
      make.mostly(make.within(1, 4)),
      make.rarely() ? make.integers({slots}, 0, experts - 1) : View(),
      make.rarely() ? PlacementPolicy::connected : PlacementPolicy::eplb};
  const std::vector<int32_t> placement = plan_placement(make.reals({experts}, 0, 9), options);
  Balancer balancer(make.often() ? make.integers({slots}, 0, experts / 3) : View(placement),
                    make.mostly(ranks));
  const View counts =
      make.integers({balancer.experts()}, 0, make.one_of<int64_t>({1, 99, int64_t{1} << 45}));
  const auto objective = static_cast<Objective>(make.within(0, 1));
  const Split split = balancer.solve(counts, objective);
  require(split.peak == *std::max_element(split.rank_loads.begin(), split.rank_loads.end()),
          "the peak is the highest load");
  const Dims shape = {make.within(0, 20), make.within(0, 3)};
  const View ids = make.integers(shape, -1, balancer.experts() - 1);
  const MutableView out = make.array(ids.dtype, shape, 0, 0);
  balancer.route(ids,
                 {objective, make.mostly(shape[0] / 2),
                  make.rarely() ? make.integers({2, experts}, 0, 2) : View(), make.mostly(0)},
                 out);
  balancer.count(ids, {}, make.array(DType::int64, {balancer.experts()}, 0, 0));
  const Dims table = {balancer.experts(), balancer.max_copies()};
  dispatch_probability(ids, make.reals(table, 0, 1), make.integers(table, 0, slots),
                       {make.often() ? make.reals(shape, 0, 1) : View()}, out);
  const LinearProgram program = balancer.linear_program(counts);
  balancer.probabilities_from(make.reals({std::ssize(program.c)}, -1, 1), counts,
                              make.array(DType::float32, table, 0, 0));
}

}  // namespace
}  // namespace lotcast::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lotcast::fuzz;
  Arguments make(data, size);
  try {
    make.one_of({sampling, sampling, balancing, programs})(make);
  } catch (const std::invalid_argument& refusal) {
    require(std::strstr(refusal.what(), ": ") != nullptr, "an error names its call");
  }
  return 0;
}
