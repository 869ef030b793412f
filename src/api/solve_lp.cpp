// solve_lp's arguments and results, for one program or a batch.
#include "backend/cuda/balancing_kernels.h"
#include "backend/cuda/queue.h"
#include "balance/inputs.h"
#include "lotcast/options.h"
#include "parallel/float_mode.h"
#include "parallel/interrupt.h"
#include "parallel/workspace.h"

namespace lotcast {
namespace {

constexpr const char* kOperation = "solve_lp";

// Returns how many entries are not 0.
int64_t require_finite(const char* name, const arrays::Matrix& matrix) {
  int64_t nonzeros = 0;
  for (int64_t row = 0; row < matrix.rows && matrix.gpu == kHost; ++row) {
    parallel::Interruptible::checkpoint(matrix.columns);
    balance::LpBatch::each_nonzero(matrix, row, [&](int column, double value) {
      ++nonzeros;
      if (!numerics::is_finite(value)) {
        fail(kOperation, name, " must be finite, but row ", row, " has ", value, " at column ",
             column);
      }
    });
  }
  return nonzeros;
}

struct InterruptibleSolo : parallel::Solo {
  static void checkpoint(int64_t work) { parallel::Interruptible::checkpoint(work); }
};

struct Factoriser {
  const cpu::Kernels& kernels = backend::default_kernels();

  void factor(const balance::Cholesky& f, double least_pivot) const {
    kernels.factor_cholesky(f, least_pivot);
  }
  void forward(const balance::Cholesky& f, double* y) const { kernels.solve_forward(f, y); }
  void backward(const balance::Cholesky& f, double* y) const { kernels.solve_backward(f, y); }
};

void solve_on_cpu(const balance::LpBatch& batch) {
  int64_t nonzeros = 0;
  for (int64_t index = 0; index < (batch.a.shape.count == 3 ? batch.size : 1); ++index) {
    nonzeros = std::max(nonzeros, require_finite("A", arrays::matrix_at(batch.a, index)));
  }
  constexpr size_t kAlignment = parallel::Workspace::kAlignment;
  parallel::Arena sizes(nullptr, kAlignment);
  balance::LpArrays(batch.m(), batch.n(), nonzeros, sizes, sizes);
  const auto threads =
      static_cast<int>(std::min<int64_t>(default_device().state()->threads(), batch.size));
  parallel::Workspace workspace;
  std::byte* memory = workspace.reserve(kOperation, sizes.bytes() * threads);
  parallel::parallel_for(threads, batch.size, [&](int thread, int64_t index) {
    parallel::Arena arena(memory + sizes.bytes() * thread, kAlignment);
    batch.solve<InterruptibleSolo>(index, true, {batch.m(), batch.n(), nonzeros, arena, arena},
                                   Factoriser());
  });
}

void solve_on_gpu(const Location& where, cuda::SolveLp kernel) {
  cuda::Queue queue(kOperation, backend::default_gpu(kOperation, where.gpu), where.stream);
  balance::LpBatch& batch = kernel.batch;
  queue.stage("b", batch.b);
  queue.stage("c", batch.c);
  parallel::Arena near;
  parallel::Arena far;
  balance::LpArrays(batch.m(), batch.n(), int64_t{batch.m()} * batch.n(), near, far);
  const cuda::Launch launch = cuda::launch_ctas(
      queue.properties(), batch.size, cuda::threads_for(batch.m(), 1), near.bytes(), far.bytes());
  kernel.near = queue.space(launch, near.bytes());
  kernel.far = {queue.borrow(far.bytes() * launch.ctas), far.bytes()};
  queue.launch(kernel, launch);
}

}  // namespace

Dims lp_shape(const View& a, const View& b, const View& c) {
  arrays::require_sound(kOperation, "A", a);
  const bool batched = a.shape.count == 3 || b.shape.count == 2 || c.shape.count == 2;
  const int64_t batch = (a.shape.count == 3 ? a : b.shape.count == 2 ? b : c).shape[0];
  const int64_t m = a.shape.count >= 2 ? a.shape[a.shape.count - 2] : -1;
  const int64_t n = a.shape.count >= 2 ? a.shape.back() : -1;
  if (m < 0 || n < 1 || m > balance::kMostRows || n > balance::kMostColumns) {
    fail(kOperation, "A must have shape [m, n] or [batch, m, n], with m up to 4096 and n ",
         "from 1 to 16384, but has ", a.shape);
  }
  if (batched && batch > kMaxBatchSize) {
    fail(kOperation, "a batch may have ", kMaxBatchSize, " programs, but has ", batch);
  }
  balance::require_shape(kOperation, "b", b, b.shape.count == 2 ? Dims{batch, m} : Dims{m},
                         a.location.gpu);
  balance::require_shape(kOperation, "c", c, c.shape.count == 2 ? Dims{batch, n} : Dims{n},
                         a.location.gpu);
  return batched ? Dims{batch, n} : Dims{n};
}

void solve_lp(const View& a, const View& b, const View& c, const LpView& out,
              int64_t max_iterations) {
  const parallel::IeeeMode mode;
  const Dims shape = lp_shape(a, b, c);
  const Dims batch = arrays::leading(shape);
  if (max_iterations < 0 || max_iterations > 100000) {
    fail(kOperation, "max_iterations must be in [0, 100000], but is ", max_iterations);
  }
  const int gpu = a.location.gpu;
  const balance::LpBatch programs = {
      a,
      arrays::Matrix(b),
      arrays::Matrix(c),
      batch.product(),
      max_iterations,
      {kOperation, "out.x", out.x, shape, batch.count, gpu},
      {kOperation, "out.objective", out.objective, batch, batch.count, gpu},
      {kOperation, "out.status", out.status, batch, batch.count, gpu}};
  const arrays::Outputs outputs(
      kOperation, {{"out.x", out.x}, {"out.objective", out.objective}, {"out.status", out.status}});
  outputs.require_apart("A", a);
  outputs.require_apart("b", b);
  outputs.require_apart("c", c);
  require_finite("b", programs.b);
  require_finite("c", programs.c);
  if (programs.size > 0) {
    gpu == kHost ? solve_on_cpu(programs) : solve_on_gpu(a.location, {programs});
  }
}

}  // namespace lotcast
