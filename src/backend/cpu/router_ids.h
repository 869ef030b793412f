// The expert ids that a mixture-of-experts router chose, in host memory, as evenly strided runs.
#pragma once

#include "arrays/per_row.h"
#include "backend/cpu/kernels.h"
#include "balance/id_array.h"

namespace lotcast::cpu {

class RouterIds {
 public:
  // Checks that each id in the valid rows is an expert or -1.
  RouterIds(const char* operation, const Kernels& kernels, const balance::IdArray& ids,
            const PerRow& valid_rows, int64_t experts)
      : ids_(ids), rows_(arrays::integer_at(valid_rows, 0, ids.rows)) {
    for_each_run(ids, [&](const Numbers& run, int64_t, auto* first) {
      if (!kernels.ids_within(run, experts)) {
        const View valid(static_cast<decltype(first)>(ids.data), {rows_, ids.columns},
                         {ids.row_stride, ids.column_stride});
        arrays::require_ids(operation, "topk_ids", arrays::Matrix(valid), experts);
      }
    });
  }

  // Calls use(run, index, address) for each run of ids in the valid rows, in order. `index` is the
  // flat index of the run's first id, and `address` is that of the same entry in `other`, which has
  // the ids' type and shape. Packed arrays are a single run.
  template <class Use>
  void for_each_run(const balance::IdArray& other, const Use& use) const {
    const int64_t runs = (ids_.packed && other.packed) || ids_.columns == 0 ? 1 : rows_;
    const auto typed = [&]<class Id>(Id* to) {
      for (int64_t i = 0; i < runs; ++i) {
        const int64_t size = rows_ * ids_.columns / runs;
        use(Numbers{static_cast<const Id*>(ids_.data) + i * ids_.row_stride, ids_.wide, size,
                    ids_.column_stride},
            i * size, to + i * other.row_stride);
      }
    };
    ids_.wide ? typed(static_cast<int64_t*>(other.data)) : typed(static_cast<int32_t*>(other.data));
  }

  // Fills the rows of `out` past the valid ones with -1.
  void pad(const balance::IdArray& out) const {
    for (int64_t i = rows_ * ids_.columns; i < out.size(); ++i) {
      out.set(i, -1);
    }
  }

 private:
  const balance::IdArray& ids_;
  int64_t rows_;
};

}  // namespace lotcast::cpu
