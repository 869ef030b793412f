// Checks and reads the balancing calls' arrays.
#pragma once

#include <optional>
#include <vector>

#include "arrays/output.h"
#include "arrays/overlap.h"
#include "arrays/per_row.h"
#include "balance/exact/solver.h"
#include "balance/lp/lp_batch.h"
#include "parallel/interrupt.h"

namespace lotcast::balance {

// Checks that an input has this shape, and that a call on `gpu` (or on kHost) can read it.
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

// Copies one row of counts to `out`, and throws unless each is whole and in [0, 2^kCountBits).
// Integers are checked all at once by OR-ing them. The slower loop reads floats and names errors.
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

// Reads one layer's placement. Every slot must hold an expert, so -1 is an error.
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

// Throws if an array of solve_lp has an entry that is not finite, and returns its number of
// nonzeros. An array on a GPU is not read, and gives 0.
inline int64_t require_finite(const char* name, const arrays::Matrix& matrix) {
  int64_t nonzeros = 0;
  for (int64_t row = 0; row < matrix.rows && matrix.gpu == kHost; ++row) {
    parallel::Interruptible::checkpoint(matrix.columns);
    LpBatch::each_nonzero(matrix, row, [&](int column, double value) {
      ++nonzeros;
      if (!numerics::is_finite(value)) {
        fail("solve_lp", name, " must be finite, but row ", row, " has ", value, " at column ",
             column);
      }
    });
  }
  return nonzeros;
}

inline void require_ids_shape(const char* operation, const View& ids) {
  arrays::require_sound(operation, "topk_ids", ids);
  if ((ids.shape.count != 1 && ids.shape.count != 2) || ids.shape.product() > int64_t{1} << 30) {
    fail(operation,
         "topk_ids must have shape [tokens, k] or [tokens], with at most 2^30 entries, but has ",
         ids.shape);
  }
}

inline void require_router_ids(const char* operation, const View& ids, const PerRow& valid_rows) {
  require_ids_shape(operation, ids);
  if (ids.dtype != DType::int32 && ids.dtype != DType::int64) {
    fail<TypeError>(operation, "topk_ids must be int32 or int64, but is ", ids.dtype);
  }
  arrays::PerRowChecker{operation, 1, ids.location.gpu}({"valid_rows"}, valid_rows, arrays::Bits{});
  const int64_t rows = valid_rows.gpu() == kHost ? arrays::integer_at(valid_rows, 0, 0) : 0;
  if (rows < 0 || rows > ids.shape[0]) {
    fail(operation, "valid_rows must be in [0, ", ids.shape[0], "], but is ", rows);
  }
}

// Checks that `out` has the type and shape of the ids. It may be exactly the same array as the ids,
// but may not otherwise overlap them.
inline arrays::Outputs require_slots_output(const char* operation, const View& ids,
                                            const MutableView& out) {
  arrays::require_output(operation, "out", out, ids.dtype, ids.shape, ids.location.gpu);
  const arrays::Outputs outputs(operation, {{"out", out}});
  outputs.require_apart_or_same("topk_ids", ids);
  return outputs;
}

}  // namespace lotcast::balance
