// The kernel of sample, and of score when it reports ranks. Each cluster has one row.
#include "backend/cuda/kernels/edited_row.h"

namespace lotcast::cuda {

LOTCAST_DEVICE void run(const Sample& work) {
  const int64_t index = job_of(work);
  EditedRow row(work, {index});
  sampling::sample_row(row, row.task(), work.out, sampling::Cell<Cluster>{index});
}
LOTCAST_KERNEL(Sample)

}  // namespace lotcast::cuda
