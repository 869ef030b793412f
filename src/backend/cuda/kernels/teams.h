// A GPU's teams, as parallel/team.h describes them. Every member gets the result of a reduction.
#pragma once

#include <type_traits>

#include "backend/cuda/kernels/intrinsics.h"
#include "backend/cuda/launch.h"
#include "numerics/scalar.h"
#include "parallel/team.h"

namespace lotcast::cuda {

// The start of every kernel's shared memory: the partial results of a reduction, and the length of
// the list that the CTA is appending to.
struct Partials {
  static constexpr size_t kBytes = 32;
  alignas(16) std::byte warps[kMostThreads / 32][kBytes];
  alignas(16) std::byte ctas[kLargestCluster][kBytes];
  uint32_t appended;
};

LOTCAST_DEVICE Partials& partials() {
  return *reinterpret_cast<Partials*>(shared_memory());
}

LOTCAST_DEVICE std::byte* cta_scratch(const ScratchSpace& space) {
  return space.workspace == nullptr ? shared_memory() + kHeaderBytes
                                    : space.workspace + space.bytes * cta_index();
}

// clang-format off
struct Plus {
  template <class T>
  LOTCAST_DEVICE T operator()(T a, T b) const { return a + b; }
};
struct Larger {
  template <class T>
  LOTCAST_DEVICE T operator()(T a, T b) const { return numerics::larger(a, b); }
};

struct Warp {
  LOTCAST_DEVICE static int index() { return thread_index() % 32; }
  LOTCAST_DEVICE static int count() { return 32; }
  LOTCAST_DEVICE static bool any(bool mine) { return ballot(mine) != 0; }
  template <class T>
  LOTCAST_DEVICE static T sum(T mine) { return reduce(mine, Plus()); }
  // clang-format on

  // Reduces each aligned run of `lanes` lanes. `merge` must be commutative, so that every lane gets
  // the same bits.
  template <class T, class Merge>
  LOTCAST_DEVICE static T reduce(T mine, const Merge& merge, int lanes = 32) {
    if constexpr (std::is_same_v<T, int> && std::is_same_v<Merge, Plus>) {
      if (lanes == 32) {
        return warp_sum(mine);
      }
    }
    for (int apart = lanes / 2; apart > 0; apart /= 2) {
      mine = merge(mine, shuffle(mine, index() ^ apart));
    }
    return mine;
  }

  template <class T>
  LOTCAST_DEVICE static T running_sum(T mine) {
    for (int apart = 1; apart < 32; apart *= 2) {
      const T earlier = shuffle(mine, (index() - apart) & 31);
      mine += index() >= apart ? earlier : 0;
    }
    return mine;
  }
};

// clang-format off
struct Cta {
  LOTCAST_DEVICE static int index() { return thread_index(); }
  LOTCAST_DEVICE static int count() { return thread_count(); }
  LOTCAST_DEVICE static int warp() { return thread_index() / 32; }
  LOTCAST_DEVICE static int warps() { return thread_count() / 32; }
  LOTCAST_DEVICE static int cta() { return 0; }
  LOTCAST_DEVICE static int ctas() { return 1; }
  LOTCAST_DEVICE static void sync() { sync_cta(); }
  LOTCAST_DEVICE static bool any(bool mine) { return any_in_cta(mine); }
  template <class T>
  LOTCAST_DEVICE static T sum(T mine) { return reduce(mine, Plus()); }
  // clang-format on

  // It is also a barrier.
  template <class T, class Merge>
  LOTCAST_DEVICE static T reduce(T mine, const Merge& merge) {
    static_assert(sizeof(T) <= Partials::kBytes);
    T* partial = reinterpret_cast<T*>(partials().warps);
    mine = Warp::reduce(mine, merge);
    sync();
    if (Warp::index() == 0) {
      partial[warp()] = mine;
    }
    sync();
    if constexpr (std::is_same_v<T, int> && std::is_same_v<Merge, Plus>) {
      return warp_sum(Warp::index() < warps() ? partial[Warp::index()] : 0);
    }
    return Warp::reduce(partial[Warp::index() & (warps() - 1)], merge, warps());
  }

  // Starts a list that threads append to. After a barrier, appended() is its length.
  LOTCAST_DEVICE static void start_list() {
    parallel::phase<Cta>(1, [](int) { partials().appended = 0; });
  }
  // clang-format off
  LOTCAST_DEVICE static int append() { return static_cast<int>(atomic_add(&partials().appended, 1)); }
  LOTCAST_DEVICE static int appended() { return static_cast<int>(partials().appended); }
  // clang-format on
};

// The CTAs of one row. Each keeps all of the row's state and makes each decision for itself;
// only passes over many logits are shared out. Without clusters it is one CTA.
// clang-format off
struct Cluster {
  // Consecutive warps are in different CTAs, so that a short loop still uses them all.
  LOTCAST_DEVICE static int index() { return (Cta::warp() * ctas() + cta()) * 32 + Warp::index(); }
  LOTCAST_DEVICE static int count() { return thread_count() * ctas(); }
  LOTCAST_DEVICE static int cta() { return cluster_rank(); }
  LOTCAST_DEVICE static int ctas() { return cluster_size(); }
  LOTCAST_DEVICE static void sync() { ctas() == 1 ? sync_cta() : sync_cluster(); }
  LOTCAST_DEVICE static void sync_with_others() { ctas() == 1 ? void() : sync_cluster(); }
  // clang-format on

  // Maps a pointer into this CTA's shared memory to CTA `other`. A write through the result needs a
  // cluster barrier before it and one after.
  template <class T>
  LOTCAST_DEVICE static T* in(int other, T* mine) {
    return ctas() == 1 ? mine : static_cast<T*>(in_cta(mine, other));
  }

  // It is also a barrier.
  template <class T, class Merge>
  LOTCAST_DEVICE static T reduce(T mine, const Merge& merge) {
    mine = Cta::reduce(mine, merge);
    if (ctas() == 1) {
      return mine;
    }
    T* partial = reinterpret_cast<T*>(partials().ctas);
    sync();
    if (thread_index() < ctas()) {
      in(thread_index(), partial)[cta()] = mine;
    }
    sync();
    return Warp::reduce(partial[Warp::index() & (ctas() - 1)], merge, ctas());
  }

  // Calls body(i) for this cluster's share of the grid's `size` jobs.
  template <class Body>
  LOTCAST_DEVICE static void for_each_job(int64_t size, const Body& body) {
    for (int64_t i = cta_index() / ctas(); i < size; i += cta_count() / ctas()) {
      body(i);
    }
  }
};

struct Grid {
  // clang-format off
  LOTCAST_DEVICE static int index() { return cta_index() * thread_count() + thread_index(); }
  LOTCAST_DEVICE static int count() { return cta_count() * thread_count(); }
  // clang-format on
};

}  // namespace lotcast::cuda
