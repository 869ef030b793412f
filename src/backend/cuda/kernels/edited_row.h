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

LOTCAST_DEVICE sampling::Node node_at(const RowWork& work, int64_t row, int64_t node,
                                      int64_t depth) {
  return work.request.node_at(row, node, {state().scratch.path, false, depth});
}

// Writes the row's description in shared memory. Different warps do its parts at the same time.
LOTCAST_DEVICE void describe_row(const RowWork& work, const sampling::Node& at,
                                 const Layout& layout) {
  RowState& shared = state();
  const bool writes = Warp::index() == 0;
  const bool may_edit = work.needs.masks || work.needs.patches > 0;
  const int warp = shuffle(Cta::warp(), 0);  // The compiler now knows that a warp stays together.
  const auto write_view = [&](const sampling::Edits& edits) {
    shared.view = {layout, reinterpret_cast<float*>(cta_scratch(work.space)), edits.any(),
                   edits.patches()};
  };
  if (warp < (may_edit ? 2 : 1)) {
    const RowNumbers numbers(work, at.row);
    if (warp == 0) {
      const sampling::RowTask task = work.request.task(at, numbers);
      if (const bool admitted = numbers.admitted(); writes) {
        shared.task = task;
        shared.admitted = admitted;
      }
    } else if (const sampling::Edits edits = work.request.edits(at, numbers); writes) {
      shared.edits = edits;
      write_view(edits);
    }
  } else if (thread_index() == kThreads - 1) {
    if (at.path.data == nullptr) {  // Otherwise node_at has used the scratch, so it is laid out.
      shared.scratch = Scratch(work.needs, cta_scratch(work.space));
    }
    shared.leaders_of = nullptr;
    if (!may_edit) {
      write_view({});
    }
  }
  sync_cta();
}

LOTCAST_OUT_OF_LINE float scan_unedited() {
  Scan scan(state().view);
  parallel::phase<Cta>(
      1, [](int) { state().raw_view = {Layout(state().view), state().scratch.raw_maxima}; });
  return scan.finish(RowView(state().raw_view), state().raw_view);
}

// Its state is in shared memory, so there must be a barrier between one EditedRow and the next.
class EditedRow : public Row {
 public:
  LOTCAST_DEVICE EditedRow(const RowWork& work, const sampling::Node& at) : Row(state().view, 0) {
    const Layout layout(work.logits.slice(at));
    Scan scan(layout);
    describe_row(work, at, layout);
    const RowView view = {layout, view_->maxima, view_->edited, view_->patched};
    const bool races =
        sampling::may_race_row(sampling::Filters(state().task.filters), sampling::kSummaryLimit);
    bool admitted = state().admitted;
    if (work.unchecked != 0) {
      admitted = admits_lists(work.request, at.row, work.request.vocab, work.unchecked) && admitted;
    }
    if (view.edited) {
      build_edits();
      scan.restart(layout);
    }
    if (work.request.draws() && races) {
      draw_lucks(layout, state().task.noise);
    }
    set_max(scan.finish(view, *view_));
    status_ = admitted ? status_ : Status::bad_parameter;
    if (work.merged != nullptr &&
        work.merged[work.request.index(at)].status == Status::ranks_disagree) {
      status_ = Status::ranks_disagree;
    }
  }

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
