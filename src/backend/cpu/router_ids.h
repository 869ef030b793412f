// A router's ids in host memory, as runs that a loop can take in one go.
#pragma once

#include "arrays/per_row.h"
#include "backend/cpu/kernels.h"

namespace lotcast::cpu {

class RouterIds {
 public:
  // Checks that each id in the valid rows is an expert or -1.
  RouterIds(const char* operation, const Kernels& kernels, const View& ids,
            const PerRow& valid_rows, int64_t experts)
      : view_(ids), valid_rows_(arrays::integer_at(valid_rows, 0, ids.shape[0])) {
    for_each_run(view_, [&](const Numbers& run, int64_t, int64_t) {
      if (!kernels.ids_within(run, experts)) {
        View valid = view_;
        valid.shape.values[0] = valid_rows_;
        arrays::require_ids(operation, "topk_ids", arrays::Matrix(valid), experts);
      }
    });
  }

  // Calls use(id) for each valid id, in order.
  template <class Use>
  void for_each(const Use& use) const {
    for_each_run(view_, [&](const Numbers& run, int64_t, int64_t) {
      typed([=]<class Id>(const Id*) {
        LOTCAST_UNROLL
        for (int64_t i = 0; i < run.size; ++i) {
          use(static_cast<const Id*>(run.data)[i * run.stride]);
        }
      });
    });
  }

  // Calls write(a run of valid ids, the row-major index of its first, its outputs) for each run in
  // order, and gives the other rows -1. The outputs are out.strides.back() apart.
  template <class Write>
  void write_runs(const MutableView& out, const Write& write) const {
    typed([&]<class Id>(const Id*) {
      auto* slots = static_cast<Id*>(out.data);
      for_each_run(out, [&](const Numbers& run, int64_t first, int64_t to) {
        write(run, first, slots + to);
      });
      for (int64_t i = valid_rows_ * columns(); i < view_.shape.product(); ++i) {
        slots[i / columns() * out.strides[0] + i % columns() * out.strides.back()] = -1;
      }
    });
  }

 private:
  int64_t columns() const { return view_.shape.count == 2 ? view_.shape[1] : 1; }

  template <class Use>
  void typed(const Use& use) const {
    if (view_.dtype == DType::int32) {
      use(static_cast<const int32_t*>(view_.data));
    } else {
      use(static_cast<const int64_t*>(view_.data));
    }
  }

  // Calls run(ids, the index of their first, its offset in `other`). Packed arrays are a single
  // run.
  template <class Run>
  void for_each_run(const View& other, const Run& run) const {
    const auto packed = [&](const View& v) { return v.strides[0] == columns() * v.strides.back(); };
    const int64_t runs = (packed(view_) && packed(other)) || columns() == 0 ? 1 : valid_rows_;
    for (int64_t i = 0; i < runs; ++i) {
      const int64_t size = valid_rows_ * columns() / runs;
      run({static_cast<const char*>(view_.data) + i * view_.strides[0] * size_of(view_.dtype),
           view_.dtype == DType::int64, size, view_.strides.back()},
          i * size, i * other.strides[0]);
    }
  }

  View view_;
  int64_t valid_rows_;
};

}  // namespace lotcast::cpu
