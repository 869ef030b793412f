// The kernels for sample_from_probs, and for the entropy of a captured call that has no seed.
#include "backend/cuda/kernels/admit.h"
#include "backend/cuda/kernels/probability_row.h"

namespace lotcast::cuda {

LOTCAST_DEVICE void run(const SampleFromProbs& work) {
  for_each_row(work, [&](int64_t index) {
    const ProbabilityRow<Stored> row({work.logits.slice(index, 0)});
    NumberChecker require = {index};
    arrays::each_seed_option(work.request, 0, require);
    sampling::sample_cdf(row, require.passed() ? row.status() : Status::bad_parameter, work.request,
                         work.out, sampling::Cell<Cluster>{index});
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
