// solve_lp on host arrays. Each linear program of a batch is solved by a single thread.
#include "backend/cpu/backend.h"
#include "balance/inputs.h"
#include "parallel/cores.h"
#include "parallel/threads.h"
#include "parallel/workspace.h"

namespace lotcast::cpu {
namespace {

struct InterruptibleSolo : parallel::Solo {
  static void checkpoint(int64_t work) { parallel::Interruptible::checkpoint(work); }
};

struct Factoriser {
  const Kernels& kernels;

  void factor(const balance::Cholesky& f, double least_pivot) const {
    kernels.factor_cholesky(f, least_pivot);
  }
  void forward(const balance::Cholesky& f, double* y) const { kernels.solve_forward(f, y); }
  void backward(const balance::Cholesky& f, double* y) const { kernels.solve_backward(f, y); }
};

}  // namespace

void Backend::solve_lp(const balance::LpBatch& batch, Location /*where*/) {
  int64_t nonzeros = 0;
  for (int64_t index = 0; index < (batch.a.shape.count == 3 ? batch.size : 1); ++index) {
    nonzeros = std::max(nonzeros, balance::require_finite("A", arrays::matrix_at(batch.a, index)));
  }
  constexpr size_t kAlignment = parallel::Workspace::kAlignment;
  parallel::Arena sizes(nullptr, kAlignment);
  balance::LpArrays(batch.m(), batch.n(), nonzeros, sizes, sizes);
  const auto used =
      static_cast<int>(std::min<int64_t>(parallel::thread_count(threads), batch.size));
  parallel::Workspace workspace;
  std::byte* memory = workspace.reserve(sizes.bytes() * used);
  parallel::parallel_for(used, batch.size, [&](int thread, int64_t index) {
    parallel::Arena arena(memory + sizes.bytes() * thread, kAlignment);
    batch.solve<InterruptibleSolo>(index, true, {batch.m(), batch.n(), nonzeros, arena, arena},
                                   Factoriser{kernels});
  });
}

}  // namespace lotcast::cpu
