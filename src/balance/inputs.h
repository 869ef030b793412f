// Checks and reads the balancing calls' arrays.
#pragma once

#include <optional>
#include <vector>

#include "arrays/output.h"
#include "arrays/overlap.h"
#include "arrays/per_row.h"
#include "backend/device.h"
#include "balance/exact/solver.h"

namespace lotcast::balance {

// For a call that sizes its own results, and then fills them. If another thread's update comes in
// between, they may no longer fit, and it starts again.
template <class Call>
auto on_one_placement(const Balancer& balancer, const Call& call) {
  while (true) {
    const uint64_t updates = balancer.updates();
    try {
      return call();
    } catch (const std::invalid_argument&) {
      if (balancer.updates() == updates) {
        throw;
      }
    }
  }
}

// For an input of a call that runs on this GPU, or on the host.
inline void require_shape(const char* operation, const char* name, const View& view,
                          const Dims& shape, int gpu) {
  arrays::require_readable(operation, name, view, gpu);
  if (!view.present || view.shape != shape) {
    fail(operation, name, " must have shape ", shape, ", but has ", view.shape);
  }
}

inline void require_ranks(const char* operation, int64_t slots, int64_t ranks) {
  if (slots < 1 || slots > kMaxSlots || ranks < 1 || slots % ranks != 0) {
    fail(operation, "the ranks must divide the slots, of which there may be 1 to ", kMaxSlots,
         ", but there are ", slots, " slots and ", ranks, " ranks");
  }
}

inline double read_load(const char* operation, const char* name, const arrays::Matrix& loads,
                        int64_t row, int64_t expert) {
  const double load = loads.real(row, expert);
  if (!is_load(load)) {
    fail(operation, name, " must be finite and at least 0, but row ", row, " has ", load,
         " for expert ", expert);
  }
  return load;
}

inline void read_counts(const char* operation, const arrays::Matrix& counts, int64_t row,
                        int64_t* out) {
  if (arrays::is_integer(counts.dtype)) {
    uint64_t seen = 0;
    arrays::with_integers(counts.address(row), counts.dtype, [&, from = counts](const auto* first) {
      for (int64_t i = 0; i < from.columns; ++i) {
        seen |= out[i] = static_cast<int64_t>(first[i * from.column_stride]);
      }
    });
    if (seen >> kCountBits == 0) {
      return;
    }
  }
  for (int64_t expert = 0; expert < counts.columns; ++expert) {
    const double count = read_load(operation, "counts", counts, row, expert);
    if (!is_count(count)) {
      fail(operation, "counts must be whole and below 2^", kCountBits, ", but expert ", expert,
           " has ", count);
    }
    out[expert] = static_cast<int64_t>(count);
  }
}

// One row of a placement, with no pad.
inline std::vector<int32_t> read_placement(const char* operation, const char* name,
                                           const arrays::Matrix& ids, int64_t row,
                                           int64_t experts) {
  arrays::require_at(operation, name, ids.gpu, kHost);
  arrays::require_integers(operation, name, ids.dtype);
  std::vector<int32_t> placement(ids.columns);
  for (int64_t slot = 0; slot < ids.columns; ++slot) {
    const int64_t expert = ids.integer(row, slot);
    if (expert < 0 || expert >= experts) {
      fail(operation, name, " must hold experts in [0, ", experts, "), but slot ", slot, " has ",
           expert);
    }
    placement[slot] = static_cast<int32_t>(expert);
  }
  return placement;
}

inline void require_ids_shape(const char* operation, const View& ids) {
  arrays::require_sound(operation, "topk_ids", ids);
  if ((ids.shape.count != 1 && ids.shape.count != 2) || ids.shape.product() > int64_t{1} << 30) {
    fail(operation,
         "topk_ids must have shape [tokens, k] or [tokens], with at most 2^30 entries, but has ",
         ids.shape);
  }
}

// A router's ids. Their values are checked here unless they are on a GPU.
class Ids {
 public:
  Ids(const char* operation, const View& ids, const PerRow& valid_rows, int64_t experts)
      : operation_(operation), view_(ids) {
    require_ids_shape(operation, ids);
    if (ids.dtype != DType::int32 && ids.dtype != DType::int64) {
      fail<TypeError>(operation, "topk_ids must be int32 or int64, but is ", ids.dtype);
    }
    arrays::PerRowChecker(operation, 1, ids.location.gpu)
        .integers("valid_rows", valid_rows, "", [](int64_t) { return true; });
    valid_rows_ =
        valid_rows.gpu() == kHost ? arrays::integer_at(valid_rows, 0, ids.shape[0]) : ids.shape[0];
    if (valid_rows_ < 0 || valid_rows_ > ids.shape[0]) {
      fail(operation, "valid_rows must be in [0, ", ids.shape[0], "], but is ", valid_rows_);
    }
    if (ids.location.on_gpu()) {
      return;
    }
    for_each_run(view_, [&](const arrays::Numbers& run, int64_t, int64_t) {
      if (!backend::default_kernels().ids_within(run, experts)) {
        View valid = view_;
        valid.shape.values[0] = valid_rows_;
        arrays::require_ids(operation, "topk_ids", arrays::Matrix(valid), experts);
      }
    });
  }

  int size() const { return static_cast<int>(view_.shape.product()); }

  // Calls use(id) for each valid id, in order.
  template <class Use>
  void for_each(const Use& use) const {
    for_each_run(view_, [&](const arrays::Numbers& run, int64_t, int64_t) {
      typed([=]<class Id>(const Id*) {
        LOTCAST_UNROLL
        for (int64_t i = 0; i < run.size; ++i) {
          use(static_cast<const Id*>(run.data)[i * run.stride]);
        }
      });
    });
  }

  // The result may replace the ids exactly in place.
  arrays::Outputs require_output(const MutableView& out) const {
    typed([&]<class Id>(const Id*) {
      arrays::Output<Id>(operation_, "out", out, view_.shape, 1, view_.location.gpu);
    });
    const arrays::Outputs outputs(operation_, {{"out", out}});
    outputs.require_apart_or_same("topk_ids", view_);
    return outputs;
  }

  // Calls write(run of valid ids, its place in row-major order, its outputs) for each run, in
  // order, and gives the other rows -1. The outputs are out.strides.back() apart.
  template <class Write>
  void write_runs(const MutableView& out, const Write& write) const {
    typed([&]<class Id>(const Id*) {
      const arrays::Output<Id> rows(operation_, "out", out, view_.shape, 1, view_.location.gpu);
      for_each_run(out, [&](const arrays::Numbers& run, int64_t place, int64_t to) {
        write(run, place, static_cast<Id*>(out.data) + to);
      });
      for (int64_t i = valid_rows_ * columns(); i < view_.shape.product(); ++i) {
        rows(i / columns(), i % columns()) = -1;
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

  // Calls run(ids, their place, their offset in `other`). Packed arrays are a single run.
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

  const char* operation_;
  View view_;
  int64_t valid_rows_;
};

}  // namespace lotcast::balance
