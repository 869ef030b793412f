// The kernels of verify. A cluster follows a row's drafts, and reads only the nodes it reaches.
#include "backend/cuda/kernels/edited_row.h"
#include "backend/cuda/kernels/probability_row.h"
#include "sampling/speculation/rejection.h"

namespace lotcast::cuda {

// Calls draw(row, cell, node) at each node that the drafts reach.
template <class Draw>
LOTCAST_DEVICE void walk(const Draws& work, const Draw& draw) {
  lay_out_scratch(work);
  const int64_t index = job_of(work);
  work.request.tree().walk<Cluster>(index, work.out, path_to_write(),
                                    [&](sampling::Cell<Cluster> cell, int32_t node) {
                                      sync_cta();
                                      EditedRow row(work, node_at(work, index, node, cell.step));
                                      return draw(row, cell, node);
                                    });
}

LOTCAST_DEVICE void run(const Verify& work) {
  walk(work, [&](EditedRow& row, sampling::Cell<Cluster> cell, int32_t) {
    return sampling::sample_row(row, row.task(), work.out, cell);
  });
}
LOTCAST_KERNEL(Verify)

LOTCAST_DEVICE void run(const VerifyByRejection& work) {
  walk(work, [&](EditedRow& row, sampling::Cell<Cluster> cell, int32_t node) {
    return sampling::reject_or_sample(Probabilities(), row, row.task(), work.request, node,
                                      work.out, cell);
  });
}
LOTCAST_KERNEL(VerifyByRejection)

}  // namespace lotcast::cuda
