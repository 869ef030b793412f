// verify: one cluster follows a row's drafts, and reads only the nodes that it reaches.
#include "backend/cuda/kernels/edited_row.h"
#include "backend/cuda/kernels/probability_row.h"
#include "sampling/speculation/rejection.h"

namespace lotcast::cuda {

// Calls draw(row, place, node) at each node that the drafts reach.
template <class Draw>
LOTCAST_DEVICE void walk(const Verify& work, const Draw& draw) {
  place_scratch(work.needs, work.place);
  Cluster::for_each_job(work.logits.count, [&](int64_t index) {
    work.request.tree.walk<Cluster>(index, work.out, path_to_write(),
                                    [&](steps::Place<Cluster> place, int32_t node) {
                                      EditedRow row(work, node_at(index, node, place.step));
                                      return draw(row, place, node);
                                    });
  });
}

LOTCAST_DEVICE void run(const Verify& work) {
  walk(work, [&](EditedRow& row, steps::Place<Cluster> place, int32_t) {
    return steps::sample_row(row, row.task(), work.out, place);
  });
}
LOTCAST_KERNEL(Verify)

LOTCAST_DEVICE void run(const VerifyByRejection& work) {
  const steps::DraftTree& tree = work.request.tree;
  walk(work, [&](EditedRow& row, steps::Place<Cluster> place, int32_t node) {
    const int32_t draft = node < tree.size() ? tree.token(place.row, node) : -1;
    return draft < 0
               ? steps::sample_row(row, row.task(), work.out, place)
               : steps::accept_or_redraw(Probabilities(), row, row.task(), draft,
                                         work.draft_probs.slice(place.row, node), work.out, place);
  });
}
LOTCAST_KERNEL(VerifyByRejection)

}  // namespace lotcast::cuda
