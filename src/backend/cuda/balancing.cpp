// Launches the balancing kernels.
#include "backend/cuda/backend.h"
#include "backend/cuda/balancing_kernels.h"

namespace lotcast::cuda {
namespace {

// Waits for every stream first, since a kernel on any of them may still set a fault bit.
uint32_t read_and_clear(Gpu& gpu, uint32_t* word) {
  uint32_t found = 0;
  const uint32_t none = 0;
  gpu.finish();
  gpu.copy(&found, word, sizeof found, nullptr);
  gpu.copy(word, &none, sizeof none, nullptr);
  return found;
}

// Holds a copy of the placement's tables on the GPU, followed by a word for its faults.
class Layer final : public backend::Layer {
 public:
  Layer(Gpu& gpu, const balance::Solver& solver) : gpu_(gpu), tables_{solver} {
    std::vector<int32_t> words = solver.words;
    words.push_back(0);
    memory_ = gpu.allocate(std::as_bytes(std::span(words)));
    tables_.words = reinterpret_cast<const int32_t*>(memory_.get());
    tables_.faults = reinterpret_cast<uint32_t*>(memory_.get()) + tables_.size();
  }

  // Overwrites the tables at the same address, so that captured graphs stay valid.
  void update(const balance::Solver& next) override {
    gpu_.finish();
    gpu_.copy(memory_.get(), next.words.data(), next.words.size() * sizeof(int32_t), nullptr);
  }

  uint32_t take_faults() override { return read_and_clear(gpu_, tables_.faults); }

  void solve(const balance::SolveCall& call, Location where) override {
    Queue queue("solve", gpu_, where.stream);
    launch(queue, Solve{{tables_}, call});
  }

  void count(const balance::CountCall& call, Location where) override {
    Queue queue("count", gpu_, where.stream);
    Count kernel = {{tables_}, call};
    queue.stage("valid_rows", kernel.valid_rows);
    launch(queue, kernel, kernel.ids.size());
  }

  void route(const balance::RouteCall& call, Location where) override {
    const int64_t experts = tables_.experts;
    Queue queue("route", gpu_, where.stream);
    Route kernel = {{tables_}, call};
    queue.stage("valid_rows", kernel.valid_rows);
    arrays::Matrix& counts = kernel.sources.counts;
    if (call.group != nullptr) {
      // This rank's message is a digest, followed by its count for each expert.
      auto* mine = queue.borrow<int64_t>(experts + 1);
      const arrays::Output<int64_t> out("route", "counts", {mine + 1, {experts}}, {experts}, 1,
                                        kHost);
      launch(queue, Count{{tables_}, {call.ids, kernel.valid_rows, out}, mine, call.objective},
             kernel.ids.size());
      counts = balance::gathered_counts(queue.all_gather(call.group, mine, experts + 1),
                                        call.group->size(), experts);
    } else if (counts.data != nullptr) {
      queue.stage("counts", counts);
    } else {
      // Null data tells the kernel to use its own count of the ids.
      counts = arrays::Matrix(View(nullptr, DType::int64, {experts}));
      counts.column_stride = 1;
    }
    launch(queue, kernel, kernel.ids.size());
  }

  void linear_program(const balance::ProgramCall& call, Location where) override {
    Queue queue("linear_program", gpu_, where.stream);
    launch(queue, WriteProgram{{tables_}, call});
  }

  void probabilities_from(const balance::SharesCall& call, Location where) override {
    Queue queue("probabilities_from", gpu_, where.stream);
    WriteShares kernel = {{tables_}, call};
    queue.stage("counts", kernel.loads);
    launch(queue, kernel);
  }

 private:
  // Launches one cluster. `ids` is the number of router ids, for a kernel that reads them.
  template <class Kernel>
  void launch(Queue& queue, Kernel kernel, std::optional<int64_t> ids = {}) const {
    const size_t bytes = BalanceScratch(tables_, ids.has_value(), nullptr).bytes;
    const Launch launch = launch_clusters(gpu_, 1, ids.value_or(0) / kLeastIdsPerCta, bytes);
    kernel.space = queue.space(launch, bytes);
    gpu_.keep_for_graph(memory_, queue.location().stream);
    queue.launch(kernel, launch);
  }

  Gpu& gpu_;  // It belongs to the default device, which is never closed.
  Tables tables_;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace

std::unique_ptr<backend::Layer> Backend::load(balance::Solver& solver) {
  return std::make_unique<Layer>(*gpu, solver);
}

void Backend::dispatch_probability(const balance::DispatchCall& call, Location where) {
  constexpr const char* kOperation = "dispatch_probability";
  Dispatch kernel = {call, &gpu->counters(where.stream)->dispatch_faults};
  Queue queue(kOperation, *gpu, where.stream);
  queue.stage("probabilities", kernel.replicas.probabilities);
  queue.stage("replicas", kernel.replicas.slots);
  queue.stage("random_vals", kernel.options.random_vals);
  queue.stage_seeds(kernel.options, !call.options.random_vals.present);
  has_dispatched_ = true;
  queue.launch(kernel,
               launch_ctas(queue.properties(), (kernel.ids.size() + kThreads - 1) / kThreads, 0));
}

uint32_t Backend::take_faults() {
  return has_dispatched_ ? read_and_clear(*gpu, &gpu->counters(nullptr)->dispatch_faults) : 0;
}

void Backend::solve_lp(const balance::LpBatch& batch, Location where) {
  Queue queue("solve_lp", *gpu, where.stream);
  SolveLp kernel = {batch};
  queue.stage("b", kernel.batch.b);
  queue.stage("c", kernel.batch.c);
  // These arenas have no memory, so laying out the arrays only measures them.
  parallel::Arena near;
  parallel::Arena far;
  balance::LpArrays(batch.m(), batch.n(), int64_t{batch.m()} * batch.n(), near, far);
  const Launch launch = launch_ctas(queue.properties(), batch.size, near.bytes(), far.bytes());
  kernel.near = queue.space(launch, near.bytes());
  kernel.far = {queue.borrow(far.bytes() * launch.ctas), far.bytes()};
  queue.launch(kernel, launch);
}

}  // namespace lotcast::cuda
