// A row with its request's edits applied. The unedited logits are scanned only if asked for.
#pragma once

#include "backend/cuda/kernels/admit.h"
#include "backend/cuda/kernels/edits.h"
#include "backend/cuda/kernels/numbers.h"
#include "backend/cuda/kernels/row.h"

namespace lotcast::cuda {

// Only thread 0 of a CTA writes the path of drafts, so the other threads get null.
LOTCAST_DEVICE int32_t* path_to_write() {
  return thread_index() == 0 ? state().scratch.path : nullptr;
}

LOTCAST_DEVICE sampling::Node node_at(int64_t row, int64_t node, int64_t depth) {
  return {row, node, {state().scratch.path, false, depth}};
}

// Writes the row's description in shared memory. Different warps do its parts at the same time.
LOTCAST_DEVICE void describe_row(const RowWork& work, const sampling::Node& at,
                                 const Layout& layout) {
  RowState& shared = state();
  const bool writes = Warp::index() == 0;
  const bool may_edit = work.needs.masks || work.needs.patches > 0;
  if (Cta::warp() == 0) {
    const RowNumbers numbers(work, at.row);
    const sampling::RowTask task = work.request.task(at, numbers);
    const bool admitted = numbers.admitted();
    if (writes) {
      shared.task = task;
      shared.admitted = admitted;
    }
  } else if (Cta::warp() == 1) {
    const sampling::Edits edits =
        may_edit ? work.request.edits(at, RowNumbers(work, at.row)) : sampling::Edits();
    if (writes && may_edit) {
      shared.edits = edits;
    }
    if (writes) {
      shared.view = {layout, reinterpret_cast<float*>(cta_scratch(work.space)), edits.any(),
                     edits.patches()};
      shared.leaders_of = nullptr;
    }
  } else if (Cta::warp() == 2 && writes) {
    shared.scratch = Scratch(work.needs, cta_scratch(work.space));
  }
  sync_cta();
}

LOTCAST_OUT_OF_LINE float scan_unedited() {
  Scan scan(state().view);
  parallel::phase<Cta>(
      1, [](int) { state().raw_view = {Layout(state().view), state().scratch.raw_maxima}; });
  return scan.finish(state().view, state().raw_view);
}

// Its state is in shared memory, so there must be a barrier between one EditedRow and the next.
class EditedRow : public Row {
 public:
  LOTCAST_DEVICE EditedRow(const RowWork& work, const sampling::Node& at) : Row(state().view, 0) {
    const Layout layout(work.logits.slice(at.row, at.node));
    Scan scan(layout);
    describe_row(work, at, layout);
    const bool admitted =
        (work.unchecked == 0 ||
         admits_lists(work.request, at.row, work.request.vocab, work.unchecked)) &&
        state().admitted;
    if (view_->edited) {
      build_edits();
    }
    if (work.request.draws() && sampling::may_race_row(task().filters, sampling::kSummaryLimit)) {
      draw_lucks(layout, task().noise);
    }
    set_max(scan.finish(layout, *view_));
    status_ = admitted ? status_ : Status::bad_parameter;
    if (work.merged != nullptr &&
        work.merged[work.request.index(at)].status == Status::ranks_disagree) {
      status_ = Status::ranks_disagree;
    }
  }

  // Only for a row whose status is ok.
  LOTCAST_DEVICE const sampling::RowTask& task() const { return state().task; }

  LOTCAST_DEVICE bool is_edited() const { return view_->edited; }
  LOTCAST_DEVICE Row unedited() {
    if (!raw_scanned_) {
      raw_max_ = scan_unedited();
      raw_scanned_ = true;
    }
    return {state().raw_view, raw_max_};
  }

 private:
  float raw_max_ = 0;
  bool raw_scanned_ = false;
};
static_assert(sampling::LocalRow<Row> && sampling::ReportingRow<EditedRow>);

}  // namespace lotcast::cuda
