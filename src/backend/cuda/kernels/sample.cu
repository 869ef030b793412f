// sample
#include "backend/cuda/kernels/edited_row.h"

namespace lotcast::cuda {

LOTCAST_DEVICE void run(const Sample& work) {
  place_scratch(work.needs, work.place);
  Cluster::for_each_job(work.logits.count, [&](int64_t index) {
    EditedRow row(work, {index});
    sampling::sample_row(row, row.task(), work.out, sampling::Place<Cluster>{index});
  });
}
LOTCAST_KERNEL(Sample)

}  // namespace lotcast::cuda
