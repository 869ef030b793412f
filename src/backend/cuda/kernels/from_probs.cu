// sample_from_probs, and the entropy of a captured call that has no seed
#include "backend/cuda/kernels/admit.h"
#include "backend/cuda/kernels/probability_row.h"

namespace lotcast::cuda {

LOTCAST_DEVICE void run(const SampleFromProbs& work) {
  lay_out_scratch(work.needs, work.space);
  Cluster::for_each_job(work.probs.count, [&](int64_t index) {
    const ProbabilityRow<Stored> row({work.probs.slice(index, 0)});
    RowChecker require(index);
    work.seeds.each_rule(require);
    const Status status = require.passed() ? row.status() : Status::bad_parameter;
    const double uniform = numerics::cdf_uniform(work.seeds.noise(index), work.nextn);
    work.out.write(sampling::Cell<Cluster>{index}, status,
                   status == Status::ok ? row.draw(uniform) : -1);
  });
}
LOTCAST_KERNEL(SampleFromProbs)

LOTCAST_DEVICE void run(const FreshEntropy& work) {
  if (thread_index() == 0) {
    *work.out = work.from_host + atomic_add(work.tickets, 1);
  }
}
LOTCAST_KERNEL(FreshEntropy)

}  // namespace lotcast::cuda
