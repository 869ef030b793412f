// Compiles the kernels for each SIMD target, and lists those that this machine runs.
#include "backend/cpu/simd/targets.h"

#include "parallel/fork.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/kernels.cpp"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

#include "backend/cpu/simd/cholesky-inl.h"
#include "backend/cpu/simd/chunks-inl.h"
#include "backend/cpu/simd/edits-inl.h"
#include "backend/cpu/simd/estimate-inl.h"
#include "backend/cpu/simd/guess-inl.h"
#include "backend/cpu/simd/race-inl.h"
#include "backend/cpu/simd/replicas-inl.h"
#include "backend/cpu/simd/scan-inl.h"
#include "backend/cpu/simd/tally-inl.h"
#include "backend/cpu/simd/top-inl.h"
#include "backend/cpu/simd/write-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

const Kernels* kernel_table() {
  static const Kernels table = {
      .name = HWY_TARGET == HWY_EMU128 ? "portable" : hwy::TargetName(HWY_TARGET),
      .scan = scan,
      .mark_edits = mark_edits,
      .apply_patches = apply_patches,
      .nth_at = nth_at,
      .logit_holding = logit_holding,
      .top = top,
      .collect = collect,
      .count = count,
      .whole_mass = whole_mass,
      .tally = tally,
      .weigh_floors = weigh_floors,
      .guess_cut = guess_cut,
      .estimate = estimate,
      .draw_blocks = draw_blocks,
      .race_blocks = race_blocks,
      .race_list = race_list,
      .write_probabilities = write_probabilities,
      .write_whole_distribution = write_whole_distribution,
      .write_kept = write_kept,
      .sum_chunks = sum_chunks,
      .subtract = subtract,
      .factor_cholesky = factor_cholesky,
      .solve_forward = solve_forward,
      .solve_backward = solve_backward,
      .ids_within = ids_within,
      .all_shares = all_shares,
      .draw_replicas = draw_replicas,
  };
  return &table;
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lotcast::cpu {

HWY_EXPORT(kernel_table);

// Highway's own choice of target is global to the process; ours belongs to a device.
const std::vector<const Kernels*>& supported_kernels() {
  return parallel::once([] {
    std::vector<const Kernels*> tables;
#if (HWY_TARGETS & (HWY_TARGETS - 1)) != 0
    const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS & ~HWY_EMU128;
    for (int64_t rest = targets; rest != 0; rest &= rest - 1) {
      hwy::ChosenTarget chosen;
      chosen.Update(rest);
      tables.push_back(HWY_DISPATCH_TABLE(kernel_table)[chosen.GetIndex()]());
    }
#endif
    tables.push_back(N_EMU128::kernel_table());
    return tables;
  });
}

}  // namespace lotcast::cpu
#endif
