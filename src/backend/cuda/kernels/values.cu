// The kernels of score, probabilities and kept.
#include "backend/cuda/kernels/edited_row.h"

namespace lotcast::cuda {

LOTCAST_DEVICE void run(const Score& work) {
  const int64_t index = job_of(work);
  EditedRow row(work, {index});
  sampling::score_row(row, row.task(), work.request.scored(index), work.out,
                      sampling::Cell<Cluster>{index});
}
LOTCAST_KERNEL(Score)

template <class T>
LOTCAST_DEVICE void run(const KeptSet<T>& work) {
  const int64_t index = job_of(work);
  EditedRow row(work, {index});
  sampling::write_kept_set(row, row.task().filters, work.request.vocab, work.out,
                           sampling::Cell<Cluster>{index});
}
LOTCAST_KERNEL(KeptSet<float>)
LOTCAST_KERNEL(KeptSet<int32_t>)

}  // namespace lotcast::cuda
