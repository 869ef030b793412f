// Times each mode beside a plain read and llama.cpp. bench/sampling.py runs it and adds the rest.
//
// Usage: bench_sampling [benchmark flags] (NAME FILE WIDTH)...
// A benchmark is named NAME/FORM/memory or cache/MODE.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <utility>

#include "bench/plain_read.h"
#include "bench/rows.h"
#include "cases.h"
#include "lotcast/lotcast.h"

#ifdef LOTCAST_WITH_LLAMA
#include <llama.h>
#endif

namespace bench {
namespace {

using lotcast::SampleOptions;
using lotcast::View;

// One step of a benchmark, given its rows and its position.
using Step = std::function<void(const View&, int64_t)>;

struct Mode {
  std::string name;
  Form form;
  std::function<Step(int64_t width)> prepare;
  int64_t batch = 1;
};

// A sampler on so many threads, with results to reuse.
struct Bench {
  lotcast::Device device;
  lotcast::Sampler sampler;
  lotcast::Draw draw;
  lotcast::DrawView out;

  Bench(int64_t width, int64_t threads, const lotcast::DrawShape& shape)
      : device(open(threads)),
        sampler({.vocab_size = width, .device = &device}),
        out(draw.resize(shape)) {}

  static lotcast::Device open(int64_t threads) {
    lotcast::DeviceSettings settings = lotcast::DeviceConfig::from_env().settings();
    settings.threads = threads;
    return lotcast::open_device(settings);
  }
};

Step sample_step(int64_t width, SampleOptions options, int64_t batch = 1, int64_t threads = 1) {
  auto bench = std::make_shared<Bench>(width, threads,
                                       lotcast::DrawShape({batch, width}, options.logprobs, false));
  options.seed = 1;
  return [bench, options](const View& logits, int64_t position) mutable {
    options.position = position;
    bench->sampler.sample(logits, options, bench->out);
  };
}

auto sampling(const SampleOptions& options, int64_t batch = 1, int64_t threads = 1) {
  return [=](int64_t width) { return sample_step(width, options, batch, threads); };
}

SampleOptions options_of(const char* mode) {
  return lotcast::cases::all("mode").at(mode).options();
}

Step read_step(int64_t /*width*/) {
  return [](const View& rows, int64_t) {
    benchmark::DoNotOptimize(plain_read(rows.data, rows.shape.product() * size_of(rows.dtype)));
  };
}

// The fixed cost of a call, to set beside Python's.
Step one_token_step(int64_t /*width*/) {
  return [step = sample_step(1, {.temperature = 0.8, .top_k = 50})](const View& rows, int64_t at) {
    step({rows.data, rows.dtype, {1, 1}}, at);
  };
}

Step probs_step(int64_t width) {
  auto bench = std::make_shared<Bench>(width, 1, lotcast::DrawShape({1, width}, {}, false));
  return [bench](const View& probs, int64_t position) {
    bench->sampler.sample_from_probs(probs, {.seed = 1, .position = position}, bench->out);
  };
}

// Top-k behind a mask that allows about this share, with 1,000 tokens of history and a bias.
auto edited(double share) {
  return [share](int64_t width) -> Step {
    struct Edits {
      std::vector<uint32_t> mask;
      std::vector<int32_t> history;
      std::vector<int32_t> ids;
      std::vector<float> values = std::vector<float>(16, -2.0F);
    };
    auto edits = std::make_shared<Edits>();
    std::mt19937 random(1);
    edits->mask.resize((width + 31) / 32);
    for (int64_t id = 0; id < width; ++id) {
      edits->mask[id / 32] |= (std::bernoulli_distribution(share)(random) ? 1U : 0U) << id % 32;
    }
    const auto any_id = [&] { return static_cast<int32_t>(random() % width); };
    std::generate_n(std::back_inserter(edits->history), 1000, any_id);
    std::generate_n(std::back_inserter(edits->ids), edits->values.size(), any_id);
    const Step step = sample_step(width, {.top_k = 50,
                                          .allowed = edits->mask,
                                          .bias = {edits->ids, edits->values},
                                          .history = edits->history,
                                          .repetition_penalty = 1.1});
    return [edits, step](const View& logits, int64_t position) { step(logits, position); };
  };
}

enum class Call { score, probabilities, kept };

auto values(Call call) {
  return [call](int64_t width) -> Step {
    auto bench = std::make_shared<Bench>(width, 1, lotcast::DrawShape({1, width}, {}, false));
    return [=, floats = std::vector<float>(width), words = std::vector<int32_t>((width + 31) / 32)](
               const View& logits, int64_t) mutable {
      const lotcast::MutableView& status = bench->out.status;
      if (call == Call::score) {
        bench->sampler.score(logits, bench->out.tokens, {}, {{floats.data(), {1}}, status});
      } else if (call == Call::probabilities) {
        bench->sampler.probabilities(logits, {.top_p = 0.9}, {{floats.data(), {1, width}}, status});
      } else {
        bench->sampler.kept(logits, {.top_p = 0.9},
                            {{words.data(), {1, (width + 31) / 32}}, status});
      }
    };
  };
}

// Four nodes, all reached: the drafts are what the rows give at the fixed position.
Step verify_step(int64_t width) {
  auto bench = std::make_shared<Bench>(width, 1, lotcast::DrawShape({1, 4, width}, {}, true));
  SampleOptions options = options_of("top_k");
  options.seed = 1;
  options.position = 0;
  return [=, known = std::map<float, std::array<int32_t, 3>>()](const View& rows, int64_t) mutable {
    const View logits(rows.data, rows.dtype, {1, 4, width});
    auto& drafts = known[*static_cast<const float*>(rows.data)];
    bench->sampler.verify(logits, {.tokens = {drafts.data(), {1, 3}}}, options, bench->out);
    while (bench->draw.accepted[0] < 3) {  // Only the first time that these rows come up.
      std::copy_n(bench->draw.tokens.begin(), 3, drafts.begin());
      bench->sampler.verify(logits, {.tokens = {drafts.data(), {1, 3}}}, options, bench->out);
    }
  };
}

#ifdef LOTCAST_WITH_LLAMA
// What llama_sampler_sample does: fill the candidate array, then apply the chain.
auto llama(const std::function<std::vector<llama_sampler*>()>& links) {
  return [links](int64_t width) -> Step {
    const std::shared_ptr<llama_sampler> chain(llama_sampler_chain_init({.no_perf = true}),
                                               llama_sampler_free);
    for (llama_sampler* link : links()) {
      llama_sampler_chain_add(chain.get(), link);
    }
    return [chain, all = std::vector<llama_token_data>(width)](const View& row, int64_t) mutable {
      for (size_t id = 0; id < all.size(); ++id) {
        all[id] = {static_cast<llama_token>(id), static_cast<const float*>(row.data)[id], 0.0F};
      }
      llama_token_data_array candidates = {all.data(), all.size(), -1, false};
      llama_sampler_apply(chain.get(), &candidates);
      benchmark::DoNotOptimize(candidates.selected);
    };
  };
}

void add_llama(std::vector<Mode>& modes) {
  using Links = std::vector<llama_sampler*>;
  const auto add = [&](const std::string& name, const std::function<Links()>& links) {
    modes.push_back({"llama.cpp:" + name, Form::logits, llama(links)});
  };
  const auto dist = [] { return llama_sampler_init_dist(1); };
  add("greedy", [] { return Links{llama_sampler_init_greedy()}; });
  add("top_k", [=] {
    return Links{llama_sampler_init_top_k(50), llama_sampler_init_top_p(0.95F, 1), dist()};
  });
  add("temperature", [=] { return Links{llama_sampler_init_temp(0.8F), dist()}; });
  add("min_p", [=] { return Links{llama_sampler_init_min_p(0.05F, 1), dist()}; });
  add("top_p", [=] { return Links{llama_sampler_init_top_p(0.9F, 1), dist()}; });
}
#else
void add_llama(std::vector<Mode>& /*modes*/) {}
#endif

std::vector<Mode> all_modes() {
  const SampleOptions greedy = options_of("greedy");
  const SampleOptions top_k = options_of("top_k");
  std::vector<Mode> modes = {
      {"read", Form::logits, read_step},
      {"half_k", Form::logits,
       [](int64_t width) { return sample_step(width, {.top_k = width / 2}); }},
      {"half_k_top_p", Form::logits,
       [](int64_t width) { return sample_step(width, {.top_k = width / 2, .top_p = 0.9}); }},
      {"dense_mask", Form::logits, edited(0.5)},
      {"sparse_mask", Form::logits, edited(0.0002)},
      {"score", Form::logits, values(Call::score)},
      {"probabilities", Form::logits, values(Call::probabilities)},
      {"kept", Form::logits, values(Call::kept)},
      {"verify", Form::logits, verify_step, 4},
      {"four_rows", Form::logits, sampling(top_k, 4), 4},
      {"one_thread", Form::logits, sampling(top_k, 16, 1), 16},
      {"two_threads", Form::logits, sampling(top_k, 16, 2), 16},
      {"one_token", Form::logits, one_token_step},
      {"greedy", Form::bfloat16, sampling(greedy)},
      {"top_k", Form::bfloat16, sampling(top_k)},
      {"from_probs", Form::probabilities, probs_step},
  };
  for (const auto& [name, mode] : lotcast::cases::all("mode")) {
    modes.push_back({name, Form::logits, sampling(mode.options())});
  }
  add_llama(modes);
  return modes;
}

// Microseconds a call, over a burst of about a millisecond.
class Burst {
 public:
  Burst(Step step, Rows& rows, bool from_memory, int64_t batch)
      : step_(std::move(step)), rows_(rows), from_memory_(from_memory), batch_(batch) {
    run();
    calls_ = std::clamp<int64_t>(std::llround(1000 / run()), 4, 256);
  }

  double run() {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t call = 0; call < calls_; ++call) {
      step_(rows_.next(from_memory_, batch_), position_++);
    }
    const std::chrono::duration<double, std::micro> taken =
        std::chrono::steady_clock::now() - start;
    return taken.count() / static_cast<double>(calls_);
  }

 private:
  Step step_;
  Rows& rows_;
  bool from_memory_;
  int64_t batch_;
  int64_t calls_ = 16;
  int64_t position_ = 0;
};

// Memory bandwidth on a shared machine drifts from second to second, so bursts of the mode
// alternate with bursts of the plain read of the float32 rows. Each figure is a median of bursts.
void measure(benchmark::State& state, Burst mode, Burst read) {
  std::vector<double> times;
  std::vector<double> reads;
  for ([[maybe_unused]] auto iteration : state) {
    const double plain = read.run();
    times.push_back(mode.run());
    reads.push_back(times.back() / plain);
  }
  for (auto [name, values] : {std::pair{"us", &times}, std::pair{"reads", &reads}}) {
    std::sort(values->begin(), values->end());
    state.counters[name] = (*values)[values->size() / 2];
  }
}

void register_all(const std::string& name, const std::string& path, int64_t width) {
  const auto pool = [=](Form form) -> Rows& {
    static std::string current;
    static std::map<Form, Rows> pools;
    if (std::exchange(current, name) != name) {
      pools.clear();
    }
    return pools.try_emplace(form, path, width, form).first->second;
  };
  for (const Mode& mode : all_modes()) {
    for (const bool from_memory : {true, false}) {
      const auto run = [=](benchmark::State& state) {
        measure(state, {mode.prepare(width), pool(mode.form), from_memory, mode.batch},
                {read_step(width), pool(Form::logits), from_memory, mode.batch});
      };
      const std::string label = name + (mode.form == Form::bfloat16 ? "/bf16" : "/fp32") +
                                (from_memory ? "/memory/" : "/cache/") + mode.name;
      benchmark::RegisterBenchmark(label.c_str(), run)->Iterations(41);
    }
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): an error ends the run
  benchmark::Initialize(&argc, argv);
  for (int i = 1; i + 2 < argc; i += 3) {
    bench::register_all(argv[i], argv[i + 1], std::stoll(argv[i + 2]));
  }
  return benchmark::RunSpecifiedBenchmarks() == 0 ? 1 : 0;
}
