// The kernel of sample. A cluster takes one row at a time.
#include "backend/cuda/kernels/edited_row.h"

namespace lotcast::cuda {

LOTCAST_DEVICE void run(const Sample& work) {
  for_each_row(work, [&](int64_t index) {
    EditedRow row(work, {index});
    sampling::sample_row(row, row.task(), work.out, sampling::Cell<Cluster>{index});
  });
}
LOTCAST_KERNEL(Sample)

}  // namespace lotcast::cuda
