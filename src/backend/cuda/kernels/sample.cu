// sample
#include "backend/cuda/kernels/edited_row.h"

namespace lotcast::cuda {

LOTCAST_DEVICE void run(const Sample& work) {
  lay_out_scratch(work.needs, work.space);
  Cluster::for_each_job(work.logits.count, [&](int64_t index) {
    EditedRow row(work, {index});
    sampling::sample_row(row, row.task(), work.out, sampling::Cell<Cluster>{index});
  });
}
LOTCAST_KERNEL(Sample)

}  // namespace lotcast::cuda
