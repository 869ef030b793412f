// The arguments of the balancing kernels. Each type names its kernel.
#pragma once

#include "arrays/seeds.h"
#include "backend/cuda/launch.h"
#include "balance/calls.h"
#include "balance/lp/lp_batch.h"

namespace lotcast::cuda {

// A placement's graph as one array, whose layout no update changes.
struct Tables {
  int experts, slots, ranks;
  const int32_t* words;  // The number of shared experts, the most copies, and then the arrays.
  uint32_t* faults;

  LOTCAST_HD int size() const { return 4 + 4 * slots + 2 * experts + ranks; }

  LOTCAST_HD balance::Graph graph_in(const int32_t* copy) const {
    const int32_t* per_slot = copy + 2;
    const int32_t* per_expert = per_slot + 4 * slots;
    return {experts,
            slots,
            ranks,
            copy[0],
            per_slot,
            per_slot + slots,
            per_expert,
            per_slot + 2 * slots,
            per_expert + experts + 1,
            per_expert + 2 * experts + 1,
            per_slot + 3 * slots};
  }
};

// One CTA's working arrays for a placement.
struct BalanceScratch {
  int32_t *tables, *queue;
  int64_t *counts, *active, *mine, *before, *quotas, *loads;
  balance::MinPeak::Step* steps;
  balance::Hand* hands;
  uint32_t* tallies;  // Per warp and expert.
  size_t bytes;

  // `warps` is 0 for a kernel that reads no ids.
  LOTCAST_HD BalanceScratch(const Tables& placed, int warps, std::byte* memory) {
    parallel::Arena arena(memory);
    arena.take(tables, placed.size());
    arena.take_each(placed.ranks, queue, loads, steps);
    arena.take_each(placed.experts, counts, active, mine, before);
    arena.take(quotas, placed.slots);
    arena.take(hands, warps > 0 ? 2 * placed.slots + placed.experts : 0);
    arena.take(tallies, int64_t{warps} * placed.experts);
    bytes = arena.bytes();
  }
};

// A router's ids, or their slots, in row-major order.
struct IdArray {
  void* data = nullptr;
  bool wide = false;
  int64_t rows = 0;
  uint32_t columns = 1;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  bool packed = false;

  IdArray() = default;
  explicit IdArray(const View& view)
      : data(const_cast<void*>(view.data)),
        wide(view.dtype == DType::int64),
        rows(view.shape[0]),
        columns(view.shape.count == 2 ? static_cast<uint32_t>(view.shape[1]) : 1),
        row_stride(view.strides[0]),
        column_stride(view.strides.back()),
        packed(row_stride == columns * column_stride) {}

  LOTCAST_HD int size() const { return static_cast<int>(rows * columns); }
  LOTCAST_HD int64_t offset(uint32_t i) const {
    return packed ? i * column_stride : i / columns * row_stride + i % columns * column_stride;
  }
  LOTCAST_HD int64_t get(uint32_t i) const {
    return wide ? static_cast<const int64_t*>(data)[offset(i)]
                : static_cast<const int32_t*>(data)[offset(i)];
  }
  LOTCAST_HD void set(uint32_t i, int32_t slot) const {
    if (wide) {
      static_cast<int64_t*>(data)[offset(i)] = slot;
    } else {
      static_cast<int32_t*>(data)[offset(i)] = slot;
    }
  }
};

struct BalanceWork {
  Tables tables;
  ScratchSpace space{};
};

struct Solve : BalanceWork, balance::SolveCall {};
struct WriteProgram : BalanceWork, balance::ProgramCall {};
struct WriteShares : BalanceWork, balance::SharesCall {};

struct Count : BalanceWork {
  IdArray ids;
  PerRow valid_rows;
  arrays::Output<int64_t> out;
  int64_t* digest = nullptr;  // For a group: where the digest of this objective goes.
  Objective objective = Objective::tokens;
};

struct Route : BalanceWork {
  IdArray ids, out;
  PerRow valid_rows;
  Objective objective;
  balance::Sources sources;  // With no counts, these ids are the only source.
  bool digests;              // Each row of counts comes after a digest.
};

struct Dispatch {
  IdArray ids, out;
  balance::Replicas replicas;
  DispatchOptions options;
  uint32_t* faults;
};

struct SolveLp {
  balance::LpBatch batch;
  ScratchSpace near{}, far{};
};

}  // namespace lotcast::cuda
