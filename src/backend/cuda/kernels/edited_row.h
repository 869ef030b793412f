// A row with its request's edits applied. The unedited logits are scanned only if asked for.
#pragma once

#include "backend/cuda/kernels/admit.h"
#include "backend/cuda/kernels/edits.h"
#include "backend/cuda/kernels/row.h"

namespace lotcast::cuda {

// Only thread 0 of a CTA writes the path of drafts, so the other threads get null.
LOTCAST_DEVICE int32_t* path_to_write() {
  return thread_index() == 0 ? state().scratch.path : nullptr;
}

LOTCAST_DEVICE sampling::Node node_at(int64_t row, int64_t node, int64_t depth) {
  return {row, node, {state().scratch.path, false, depth}};
}

// Describes the row in shared memory, builds its edits, and returns its maximum from the scan.
LOTCAST_OUT_OF_LINE float read_row(const RowWork& work, int64_t row, int64_t node, int64_t depth) {
  RowState& shared = state();
  parallel::phase<Cta>(1, [&](int) {
    shared.edits = work.request.edits(node_at(row, node, depth));
    shared.view = {work.logits.slice(row, node), shared.scratch.maxima, shared.edits};
  });
  // One thread builds the task while the other warps go on. The scan's last barrier publishes it.
  if (thread_index() == thread_count() - 1) {
    shared.task = work.request.task(node_at(row, node, depth));
  }
  if (state().view.edited) {
    build_edits();
  }
  return scan(state().view);
}

// Its state is in shared memory, so a CTA can have only one EditedRow at a time.
class EditedRow : public Row {
 public:
  LOTCAST_DEVICE EditedRow(const RowWork& work, const sampling::Node& at)
      : EditedRow(work, at, status_before_reading(work, at)) {}

  // The row is read only if `known` is ok.
  LOTCAST_DEVICE EditedRow(const RowWork& work, const sampling::Node& at, Status known)
      : Row(state().view, known == Status::ok ? read_row(work, at.row, at.node, at.path.size) : 0) {
    status_ = known == Status::ok ? status_ : known;
  }

  // Only for a row that has been read.
  LOTCAST_DEVICE const sampling::RowTask& task() const { return state().task; }

  LOTCAST_DEVICE bool is_edited() const { return view_->edited; }
  LOTCAST_DEVICE Row unedited() {
    if (!raw_scanned_) {
      parallel::phase<Cta>(1, [](int) {
        state().raw_view = {state().view.slice, state().scratch.raw_maxima, {}};
      });
      raw_max_ = scan(state().raw_view);
      raw_scanned_ = true;
    }
    return {state().raw_view, raw_max_};
  }

 private:
  LOTCAST_DEVICE static Status status_before_reading(const RowWork& work,
                                                     const sampling::Node& at) {
    if (work.merged != nullptr &&
        work.merged[work.request.index(at)].status == Status::ranks_disagree) {
      return Status::ranks_disagree;
    }
    return work.unchecked == 0 || is_admitted(work, at.row, work.request.vocab, work.unchecked)
               ? Status::ok
               : Status::bad_parameter;
  }

  float raw_max_ = 0;
  bool raw_scanned_ = false;
};
static_assert(sampling::LocalRow<Row> && sampling::ReportingRow<EditedRow>);

}  // namespace lotcast::cuda
