// The kernel of dispatch_probability. Each thread draws a replica for one expert id.
#include "backend/cuda/balancing_kernels.h"
#include "backend/cuda/kernels/teams.h"

namespace lotcast::cuda {

LOTCAST_DEVICE float uniform_at(const Dispatch& work, int i) {
  if (const arrays::Matrix given(work.options.random_vals); given.data != nullptr) {
    const auto columns = static_cast<int>(given.columns);
    return static_cast<float>(given.real(i / columns, i % columns));
  }
  const numerics::PhiloxWords x = balance::replica_words(arrays::noise_of(work.options, {0}), i);
  return balance::replica_uniform((i & 2) != 0   ? ((i & 1) != 0 ? x.w3 : x.w2)
                                  : (i & 1) != 0 ? x.w1
                                                 : x.w0);
}

// Returns -1 if something that this id depends on is bad.
LOTCAST_DEVICE int32_t draw_replica(const Dispatch& work, int64_t id, float uniform) {
  const arrays::Matrix& slots = work.replicas.slots;
  bool valid = arrays::is_id(id, slots.rows) && uniform >= 0 && uniform <= 1;
  for (int64_t copy = 0; valid && copy < slots.columns; ++copy) {
    valid = arrays::is_id(slots.integer(id, copy), balance::kMaxSlots);
  }
  if (!valid) {
    return -1;
  }
  const balance::Replicas::Total total = work.replicas.each(id, [](int64_t, int32_t, float) {});
  int32_t drawn = -1;
  work.replicas.each(id, [&](int64_t, int32_t slot, float before) {
    drawn = before <= uniform * total.sum ? slot : drawn;
  });
  return total.valid ? drawn : -1;
}

LOTCAST_DEVICE void run(const Dispatch& work) {
  bool admitted = true;
  arrays::each_seed_option(
      work.options, 0, [&](const arrays::Option&, const PerRow& values, auto kind) {
        if constexpr (std::is_same_v<decltype(kind), arrays::Integers>) {
          admitted = admitted && kind.admits(arrays::value_at(values, 0, kind));
        }
      });
  parallel::share_out<Grid>(work.ids.size(), [&](int i) {
    const int64_t id = work.ids.get(i);
    const int32_t slot = admitted && id != -1 ? draw_replica(work, id, uniform_at(work, i)) : -1;
    work.out.set(i, slot);
    if (slot < 0 && id != -1) {
      atomic_or(work.faults, balance::kBadDispatch);
    }
  });
}
LOTCAST_KERNEL(Dispatch)

}  // namespace lotcast::cuda
