// The kernel of solve_lp. A CTA solves one linear program at a time.
#include "backend/cuda/balancing_kernels.h"
#include "backend/cuda/kernels/teams.h"

namespace lotcast::cuda {

// The loops of balance/lp/cholesky.h, with a thread for each entry of a column.
struct Factoriser {
  LOTCAST_OUT_OF_LINE static void factor(balance::Cholesky f, double least_pivot) {
    for (int j = 0; j < f.size; ++j) {
      double* column = f.lower + j * f.stride;
      double* row = f.upper + j * f.stride;  // Until now it holds L D; from here on, L.
      const double original = column[j];
      parallel::phase<Cta>(f.size - j, [&](int below) {
        double sum = column[j + below];
        for (int k = 0; k < j; ++k) {
          sum -= row[k] * f.lower[k * f.stride + j + below];
        }
        column[j + below] = sum;
      });
      const double inverse = column[j] > least_pivot * original ? 1 / column[j] : 0;
      parallel::phase<Cta>(f.size, [&](int i) {
        if (i < j) {
          row[i] *= f.inverse[i];
        } else if (i == j) {
          f.inverse[j] = inverse;
        } else {
          f.upper[i * f.stride + j] = column[i];
          column[i] *= inverse;
        }
      });
    }
  }

  LOTCAST_OUT_OF_LINE static void forward(balance::Cholesky f, double* y) {
    for (int k = 0; k < f.size; ++k) {
      parallel::share_out<Cta>(
          f.size - k - 1, [&](int i) { y[k + 1 + i] -= y[k] * f.lower[k * f.stride + k + 1 + i]; });
      sync_cta();
    }
  }

  LOTCAST_OUT_OF_LINE static void backward(balance::Cholesky f, double* y) {
    for (int k = f.size - 1; k > 0; --k) {
      parallel::share_out<Cta>(k, [&](int i) { y[i] -= y[k] * f.upper[k * f.stride + i]; });
      sync_cta();
    }
  }
};

LOTCAST_DEVICE void run(const SolveLp& work) {
  const balance::LpBatch& batch = work.batch;
  const int m = batch.m();
  const int n = batch.n();
  parallel::Arena near(cta_scratch(work.near));
  parallel::Arena far(cta_scratch(work.far));
  const balance::LpArrays arrays(m, n, int64_t{m} * n, near, far);
  Cluster::for_each_job(batch.size, [&](int64_t index) {
    const arrays::Matrix a = arrays::matrix_at(batch.a, index);
    bool finite = true;
    const auto require = [&](double value) { finite = finite && numerics::is_finite(value); };
    parallel::share_out<Cta>(m * n, [&](int i) { require(a.real(i / n, i % n)); });
    parallel::share_out<Cta>(m, [&](int i) { require(batch.b.real(index, i)); });
    parallel::share_out<Cta>(n, [&](int j) { require(batch.c.real(index, j)); });
    batch.solve<Cta>(index, !Cta::any(!finite), arrays, Factoriser());
  });
}
LOTCAST_KERNEL(SolveLp)

}  // namespace lotcast::cuda
