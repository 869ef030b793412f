// The kernels for sample_from_probs, and for the entropy of a captured call that has no seed.
#include "backend/cuda/kernels/numbers.h"
#include "backend/cuda/kernels/probability_row.h"

namespace lotcast::cuda {

LOTCAST_DEVICE void run(const SampleFromProbs& work) {
  lay_out_scratch(work);
  const int64_t index = job_of(work);
  const RowNumbers numbers(work, index);
  const numerics::Noise noise = arrays::noise_of(work.request, numbers);
  const bool admitted = numbers.admitted();
  const ProbabilityRow<Stored> row({work.logits.slice({index})});
  sampling::sample_cdf(row, admitted ? row.status() : Status::bad_parameter,
                       numerics::cdf_uniform(noise, work.request.nextn), work.out,
                       sampling::Cell<Cluster>{index});
}
LOTCAST_KERNEL(SampleFromProbs)

LOTCAST_DEVICE void run(const FreshEntropy& work) {
  if (thread_index() == 0) {
    *work.out = work.from_host + atomic_add(work.tickets, 1);
  }
}
LOTCAST_KERNEL(FreshEntropy)

}  // namespace lotcast::cuda
